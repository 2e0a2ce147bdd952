"""A real Redis server, on loopback."""

import shutil
import socket
import subprocess
import time

import pytest
from toolchains import end_without

PASSWORD = "passw0rd-of-the-server"


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("waited in vain")


def bound_socket():
    """It refuses connections until it listens."""
    end = socket.socket()
    end.bind(("127.0.0.1", 0))
    return end


def url_of(port, password=PASSWORD):
    return f"redis://:{password}@127.0.0.1:{port}/0"


@pytest.fixture
def server(tmp_path):
    redis = pytest.importorskip("redis")
    if not shutil.which("redis-server"):
        end_without("no redis-server")
    with bound_socket() as end:
        port = end.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD, "--save", ""]
    log = tmp_path / "redis.log"
    with log.open("w") as output, subprocess.Popen(["redis-server", *options], stdout=output) as process:
        try:
            wait_until(lambda: "Ready to accept" in log.read_text() or process.poll() is not None)
            with redis.Redis.from_url(url_of(port)) as client:
                client.port, client.url, client.process = port, url_of(port), process
                yield client
        finally:
            process.kill()
