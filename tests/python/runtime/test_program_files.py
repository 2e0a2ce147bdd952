"""Where a program can be saved, and loaded from."""

import os

import pytest

import tilewright as tw


def test_saving_through_a_link(tmp_path):
    program, link = tw.compile("", "c++"), tmp_path / "latest"
    link.symlink_to("first")
    for _ in "absent", "present":
        program.save(link)
        assert link.is_symlink()
        assert tw.load(tmp_path / "first").key == program.key


def test_saving_to_a_descriptor():
    program = tw.compile("", "c++")
    with os.fdopen(os.memfd_create("program"), "rb") as file:
        program.save(f"/dev/fd/{file.fileno()}")
        assert file.read() == program.serialize()


def test_loading_a_folder(tmp_path):
    with pytest.raises(tw.CacheError, match="not a plain file"):
        tw.load(tmp_path)


def test_saving_through_a_link_replaces_the_file_whole(tmp_path):
    program, link, file = tw.compile("", "c++"), tmp_path / "link", tmp_path / "file"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to("file")
    with file.open() as reader:
        program.save(link)
        assert reader.read() == "old"
    assert link.is_symlink()
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (program.serialize(), 0o600)
