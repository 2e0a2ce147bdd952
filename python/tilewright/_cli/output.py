"""What commands write: files, and signs of life."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import tilewright as tw

from .._display import show_status


@contextlib.contextmanager
def working(activity: str) -> Iterator[None]:
    """For long work that has no steps to count."""
    show_status(f"{activity}...")
    try:
        yield
    finally:
        show_status("")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds."""
    destination = Path(os.path.realpath(path))  # resolve() raises RuntimeError for a loop of links.
    partial = destination.with_name(f".tilewright-{os.urandom(8).hex()}")
    try:
        # A pipe or a device must not be renamed over, and opening a loop of links reports it.
        if destination.is_symlink() or (path.exists() and not path.is_file()):
            with path.open("wb") as file:
                yield file
            return
        if destination.exists() and not os.access(destination, os.W_OK):  # A rename would ignore that.
            raise PermissionError("the file is read-only")
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # Or a crash could leave an empty file in the old one's place.
        if destination.exists():
            shutil.copymode(destination, partial)
        partial.replace(destination)
    except (tw.Error, BrokenPipeError):  # OSErrors too, but of the block's own work.
        raise
    except OSError as error:
        raise tw.OptionError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()
