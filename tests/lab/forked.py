"""A run of rollsure that a fork server starts. See tests/lab/fork_server.py."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path


def start_server(address, owner):
    """It takes connections at once, and ends with the process `owner`."""
    program = Path(__file__).with_name("fork_server.py")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(address))
        listener.listen(128)
        streams = [
            (os.POSIX_SPAWN_DUP2, listener.fileno(), 0),
            (os.POSIX_SPAWN_OPEN, 1, address.with_suffix(".log"), os.O_WRONLY | os.O_CREAT, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        command = [sys.executable, "-P", program, str(owner)]
        # Not in a session of its own, which Linux would give as much time as all the workers.
        os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)


class Forked:
    """The part of subprocess.Popen that the tests use. Any thread may call it."""

    def __init__(self, address, args, *, streams, cwd, env):
        self.args = ["rollsure", *args]
        self.returncode = None
        self._log = address.with_suffix(".log")
        self._lock = threading.Lock()
        self._link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        request = {"args": args, "streams": streams, "cwd": cwd, "env": env}
        try:
            self._link.connect(str(address))
            self._link.send(json.dumps(request, default=os.fspath).encode())
        except OSError as error:
            raise self._no_server() from error

    def poll(self):
        with self._lock:
            if self.returncode is None and select.select([self._link], [], [], 0)[0]:
                self._receive()
        return self.returncode

    def wait(self, timeout=180):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with suppress(OSError, ValueError):  # another thread has seen the end, and closed it
                select.select([self._link], [], [], 0.5)
        return self.returncode

    def send_signal(self, number):
        """Returns once the signal has been sent, as a test that kills at an exact step needs."""
        with self._lock:
            if self.returncode is None:
                self._link.send(b"%d" % number)
                self._receive()

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        try:
            message = self._link.recv(16)
        except OSError as error:
            raise self._no_server() from error
        if not message:
            raise self._no_server()
        if message != b"signalled":
            self.returncode = int(message)
            self._link.close()

    def _no_server(self):
        return OSError(f"the fork server has failed:\n{self._log.read_text()}")
