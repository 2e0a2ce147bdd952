"""Processes with a cache of their own, as on a build machine or where a model is deployed."""

import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest

import tilewright as tw

PRELUDE = "import json, sys, ml_dtypes, numpy as np, tilewright as tw\n"


def skip_unless_host_has(aspect):
    if not tw.Target("host").has(aspect):
        pytest.skip(f"this processor has no {aspect}")


def shown_on_a_terminal(command):
    """The little that a command writes to its standard error, if that is one."""
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(4096):
            shown += part
    return shown


class Machine:
    def __init__(self, cache, **variables):
        self.cache = cache
        self.environment = {**os.environ, "TILEWRIGHT_CACHE_DIR": str(cache), **variables}

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, text=True, **(pipes | options))

    def finish(self, *arguments, status=0):
        process = self.start(*arguments)
        output, errors = process.communicate()
        assert process.returncode == status, output + errors
        return errors if status else output

    def tilewright(self, *arguments, status=0):
        """What the command prints; if it is to fail, its message."""
        return self.finish("-m", "tilewright", *arguments, status=status)

    def run(self, program, *arguments):
        """The stats of a process that runs `program`."""
        return json.loads(self.finish("-c", f"{PRELUDE}{program}\nprint(json.dumps(tw.stats()))", *arguments))

    def entries(self):
        return sorted(self.cache.glob("entries/*/*/*.entry"))

    def keys(self):
        return {path.parent.name for path in self.entries()}
