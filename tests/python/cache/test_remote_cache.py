"""Machines that share a real Redis server, and mock ones that fail, all on loopback."""

import contextlib
import hmac
import json
import os
import shutil
import signal
import threading
import time

import pytest
from machines import Machine
from redis_server import PASSWORD, bound_socket, url_of, wait_until

import tilewright as tw

pytest.importorskip("redis")

SECRET = "s3cret-of-the-signature"
PRELUDE = """
import json, os, sys, tilewright as tw
def value(expression, before="", **options):
    source = f'{before}\\nextern "C" int value() {{ return {expression}; }}'
    return tw.load_library(source, "c++", **options).value()
"""
SEVEN = "assert value(7) == 7"


class Node(Machine):
    """Its time-out is long, unless a test says otherwise, so that a busy machine does not pass it."""

    def __init__(self, cache, url, timeout=60, **variables):
        remote = {
            "TILEWRIGHT_REMOTE_CACHE": url,
            "TILEWRIGHT_REMOTE_SECRET": SECRET,
            "TILEWRIGHT_LOG": "info",
        }
        super().__init__(cache, **(remote | variables))
        self.prelude = f"{PRELUDE}tw.settings.remote_timeout_seconds = {timeout}\n"

    def begin(self, program, *arguments):
        self.process = self.start("-c", f"{self.prelude}{program}\nprint(json.dumps(tw.stats()))", *arguments)
        return self

    def end(self, status=0):
        output, self.log = self.process.communicate(timeout=300)
        assert self.process.returncode == status, self.log
        assert SECRET not in output + self.log
        assert PASSWORD not in output + self.log
        self.warnings = [line for line in self.log.splitlines() if line.startswith("tilewright warning")]
        if status == 0:
            stats = json.loads(output)
            self.counts = stats["compiles"], stats["remote_hits"]
        return self


@pytest.fixture
def node(server, tmp_path_factory):
    """Makes a machine with an empty cache."""
    return lambda **options: Node(tmp_path_factory.mktemp("node"), server.url, **options)


def wrapped_compiler(folder, prelude=""):
    script = folder / "cxx"
    script.write_text(f'#!/bin/sh\ncd "{folder}"\n{prelude}\nexec c++ "$@"\n')
    script.chmod(0o755)
    return {"TILEWRIGHT_CXX": str(script)}


def slow_the_first_time(folder):
    wait = "until [ -e go ]; do kill -0 $PPID || exit 1; sleep 0.05; done"
    return wrapped_compiler(folder, f"if mkdir started 2> /dev/null; then {wait}; fi")


def leases_sought(server):
    return server.info("commandstats").get("cmdstat_eval", {"calls": 0})["calls"]


def test_four_machines_compile_a_kernel_once(node, server):
    program = 'assert value(7, "#include <vector>") == 7'  # The header makes the others wait.
    nodes = [each.end() for each in [node().begin(program) for _ in range(4)]]
    assert sorted(each.counts for each in nodes) == [(0, 1)] * 3 + [(1, 0)]
    assert not any(each.warnings for each in nodes)
    assert len(server.keys()) == 1  # No lease is left.

    connections = server.info("stats")["total_connections_received"]
    assert min(nodes, key=lambda each: each.counts).begin(program).end().counts == (0, 0)
    assert server.info("stats")["total_connections_received"] == connections


def test_warming_shares_from_the_librarys_own_threads(node, tmp_path):
    (tmp_path / "list.csv").write_text("m,n,k,epilogue\n8,24,16,acc + 1\n8,24,16,acc + 2\n")
    program = "assert tw.warm(sys.argv[1], device='cpu', jobs=2)['compiled'] == int(sys.argv[2])"
    assert node().begin(program, tmp_path / "list.csv", 2).end().counts == (2, 0)
    assert node().begin(program, tmp_path / "list.csv", 0).end().counts == (0, 2)


def test_a_killed_holder_loses_its_lease(node, server, tmp_path):
    compiler = slow_the_first_time(tmp_path)
    holder = node(**compiler).begin(SEVEN)
    wait_until((tmp_path / "started").exists)
    holder.process.kill()
    holder.end(-signal.SIGKILL)
    assert server.keys("*:lease")
    assert node(**compiler).begin(SEVEN).end().counts == (1, 0)
    wait_until(lambda: server.info("clients")["connected_clients"] == 1)  # Its client has ended too.


def test_a_slow_holder_keeps_its_lease_while_another_thread_hogs_the_gil(node, server, tmp_path):
    compiler = slow_the_first_time(tmp_path)
    program = f"""
import ctypes, threading, time
thread = threading.Thread(target=value, args=[7])
thread.start()
while not os.path.exists("{tmp_path}/started"): time.sleep(0.02)
ctypes.PyDLL(None).system(b"until [ -e {tmp_path}/go ]; do sleep 0.05; done")  # PyDLL keeps the GIL.
thread.join()
"""
    holder = node(**compiler).begin(program)
    try:
        wait_until((tmp_path / "started").exists)
        [lease] = server.keys("*:lease")
        owner = server.get(lease)
        waiter = node(**compiler).begin(SEVEN)
        wait_until(lambda: leases_sought(server) > 32)  # At five a second, over a term.
        assert server.get(lease) == owner
    finally:
        (tmp_path / "go").touch()
    assert (holder.end().counts, waiter.end().counts) == ((1, 0), (0, 1))


def test_a_wait_ends_on_ctrl_c_at_its_limit_and_with_the_interpreter(node, server):
    node().begin(SEVEN).end()
    [name] = server.keys()
    server.delete(name)
    server.set(name + b":lease", "a holder that is stuck", ex=600)

    def once_waiting(program):
        before = leases_sought(server)
        waiter = node().begin(program)
        wait_until(lambda: leases_sought(server) > before + 1)
        return waiter

    waiter = once_waiting(f"import signal; signal.signal(2, signal.default_int_handler)\n{SEVEN}")
    waiter.process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in waiter.end(-signal.SIGINT).log

    waiter = once_waiting("""
import signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
threading.Thread(target=value, args=[7], daemon=True).start()
signal.sigwait([signal.SIGUSR1])
""")
    waiter.process.send_signal(signal.SIGUSR1)
    assert waiter.end().counts == (0, 0)

    assert node().begin(f"tw.settings.compile_timeout_seconds = 5\n{SEVEN}").end().counts == (1, 0)
    assert server.get(name + b":lease") == b"a holder that is stuck"


def test_a_failed_compile_frees_its_lease(node, server):
    assert "CompileError" in node().begin("value('nonsense')").end(1).log
    assert leases_sought(server) > 0
    assert server.keys() == []


def test_a_forked_child_has_a_connection_of_its_own(node, server):
    program = """
assert value(1) == 1
child = os.fork()
first = 10 if child else 20
assert [value(first + i) for i in range(2)] == [first, first + 1]
if not child: sys.exit()
assert os.waitpid(child, 0)[1] == 0
assert value(20) == 20
"""
    parent = node().begin(program).end()
    assert (parent.counts, parent.warnings, len(server.keys())) == ((3, 0), [], 5)


def test_the_names_and_signatures_are_as_documented(node, server):
    [key] = node().begin(SEVEN).end().keys()

    def keyed(message):
        return hmac.new(SECRET.encode(), message, "sha256").hexdigest().encode()

    signature, _, rest = server.get(b"tilewright:1:" + keyed(f"name\n{key}".encode())).partition(b"\n")
    assert signature == keyed(f"value\n{key}\n".encode() + rest)
    assert rest.startswith(b"tilewright-entry 1\n")


@pytest.mark.parametrize("fault", ["flipped", "another key's", "another type"])
def test_a_value_that_fails_its_check_is_a_miss_and_is_replaced(node, server, fault):
    node().begin("value(8)").end()
    [other] = server.keys()
    node().begin(SEVEN).end()
    [name] = set(server.keys()) - {other}
    value = server.getdel(name)
    if fault == "another type":
        server.rpush(name, value)
    else:
        server.set(name, value[:-99] + b"\x55" + value[-98:] if fault == "flipped" else server.get(other))
    misled = node().begin(SEVEN).end()
    assert (misled.counts, len(misled.warnings)) == ((1, 0), int(fault != "another type"))
    assert node().begin(SEVEN).end().counts == (0, 1)


def test_another_secret_neither_reads_nor_replaces(node, server):
    node().begin(SEVEN).end()
    assert node(TILEWRIGHT_REMOTE_SECRET="another").begin(SEVEN).end().counts == (1, 0)
    assert len(server.keys()) == 2


def test_the_rules_of_a_hit_are_those_of_the_disk(node, tmp_path):
    program = """assert value("N", '#include "n.h"', include_dirs=[sys.argv[1]]) == int(sys.argv[2])"""

    def run(number, folder=None, status=0, **variables):
        machine = node(**variables)
        if not folder:
            folder = machine.cache
            (folder / "n.h").write_text(f"#define N {number}\n")
        return machine.begin(program, folder, number).end(status)

    no_compiler = {"TILEWRIGHT_CXX": str(tmp_path / "absent")}
    assert run(1).counts == (1, 0)
    assert run(1, tmp_path, **no_compiler).counts == (0, 1)  # It has neither header nor compiler.
    assert "the header n.h has changed" in run(2, status=1, TILEWRIGHT_NO_COMPILE="1").log
    assert run(2).counts == (1, 0)
    assert "differ in the header n.h" in run(1, tmp_path, status=1, **no_compiler).log
    assert run(1, **wrapped_compiler(tmp_path)).counts == (1, 0)
    assert run(1).counts == (0, 1)


@pytest.mark.parametrize("fault", ["closed", "silent", "dripping", "echoing"])
def test_a_bad_server_is_asked_once_and_costs_one_warning(fault, tmp_path):
    connections = []

    def serve():
        with contextlib.suppress(OSError):
            while len(connections) < 20:
                connections.append(peer := end.accept()[0])
                request = peer.recv(4096)
                if fault == "echoing":
                    peer.sendall(b"-ERR " + request.replace(b"\r\n", b" ") + b"\r\n")
                for _ in range(3000 if fault == "dripping" else 0):
                    peer.sendall(b"+")
                    time.sleep(0.1)

    with bound_socket() as end:
        if fault != "closed":
            end.listen()
            threading.Thread(target=serve, daemon=True).start()
        slow = fault in ("silent", "dripping")
        machine = Node(tmp_path, url_of(end.getsockname()[1]), timeout=2 if slow else 60)
        machine.begin("assert [value(i) for i in range(3)] == [0, 1, 2]").end()
    [warning] = machine.warnings
    assert {"closed": "Connection refused", "echoing": "Error"}.get(fault, "no answer within 2 s") in warning
    assert (machine.counts, len(machine.entries())) == ((3, 0), 3)
    assert len(connections) == (fault != "closed")


def test_a_server_that_dies_during_a_compile_fails_no_call(node, server, tmp_path):
    compiler = slow_the_first_time(tmp_path)
    holder = node(**compiler).begin(SEVEN)
    wait_until((tmp_path / "started").exists)
    server.process.kill()
    (tmp_path / "go").touch()
    assert (holder.end().counts, len(holder.warnings)) == ((1, 0), 1)


def test_a_server_is_tried_again_after_a_back_off(server, tmp_path, monkeypatch, capfd):
    settings = {"cache_dir": tmp_path, "remote_secret": SECRET, "remote_timeout_seconds": 60}
    for name, value in (settings | {"remote_cache": server.url}).items():
        monkeypatch.setattr(tw.settings, name, value)
    server.execute_command("ACL", "SETUSER", "default", "-mget")
    tw.compile("// While the server refuses.", "c++")
    failed = time.monotonic()
    server.execute_command("ACL", "SETUSER", "default", "+mget")
    assert server.keys() == []
    time.sleep(failed + 5 - time.monotonic())
    tw.compile("// Once it answers again.", "c++")
    assert len(server.keys()) == 1
    assert capfd.readouterr().err.count("cannot use the remote cache") == 1


def test_faults_of_set_up_are_named_without_the_password(server, tmp_path):
    def warning(url, **variables):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        [line] = Node(tmp_path / "cache", url, **variables).begin(SEVEN).end().warnings
        return line

    assert "AuthenticationError" in warning(url_of(server.port, f"{PASSWORD}-but-wrong"))
    assert "URL is malformed" in warning(url_of(server.port, f"{PASSWORD}/unescaped"))
    (tmp_path / "redis.py").write_text("raise ImportError")
    hidden = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    assert "tilewright[redis]" in warning(server.url, PYTHONPATH=hidden)


def test_a_url_needs_a_secret_which_may_be_assigned(node):
    message = node(TILEWRIGHT_REMOTE_SECRET="").begin(SEVEN).end(1).log
    assert "CacheError" in message
    assert "set TILEWRIGHT_REMOTE_SECRET" in message
    program = f"""
tw.settings.remote_secret = "{SECRET}"
print(tw.settings, file=sys.stderr)
{SEVEN}
tw.settings.remote_cache = None
assert value(8) == 8
assert "redis" not in sys.modules
"""
    assert "remote_secret=<hidden>" in node(TILEWRIGHT_REMOTE_SECRET="").begin(program).end().log
    assert node().begin(f"{SEVEN}; value(8)").end().counts == (1, 1)


@pytest.mark.parametrize("name", ["remote_cache", "remote_secret"])
@pytest.mark.parametrize("value", [SECRET.encode(), SECRET + "\ud800"], ids=["bytes", "surrogate"])
def test_a_bad_value_is_not_quoted(name, value):
    with pytest.raises(
        tw.OptionError, match=f"^settings.{name} is not a valid string; expected one, or None$"
    ):
        setattr(tw.settings, name, value)
