"""Child processes that never outlive their parent, and ports for them to listen on."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bursar._errors import BursarError


class ExitedError(BursarError):
    """A process ended while something was waiting on it."""


class Process:
    """A program whose output goes to a log file.

    A guard in the child's process group reads a pipe that only this process holds open. However this process ends,
    `kill -9` included, the pipe closes and the guard kills the group.
    """

    def __init__(self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.name = Path(command[0]).name
        self._log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, process_group=0
            )
        self.pid = self._child.pid
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP; read _; kill -9 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=self.pid,
        )

    @property
    def returncode(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._child.poll()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float | None = 60) -> int:
        return self._child.wait(timeout)

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float = 120) -> None:
        """Waits for the condition, failing with the end of the log if the process dies or time runs out."""
        deadline = time.monotonic() + timeout
        while not condition():
            if self.returncode is not None:
                raise ExitedError(f"{self.name} exited with {self.returncode} before {what}:\n{self.log()[-4000:]}")
            if time.monotonic() > deadline:
                raise BursarError(f"{timeout:g} s passed before {what}. {self.name} wrote:\n{self.log()[-4000:]}")
            time.sleep(0.05)

    def stop(self, timeout: float = 30) -> int:
        """Sends SIGTERM, and SIGKILL after the timeout. Returns the exit status."""
        self._child.terminate()
        self._child.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        return self.kill()

    def kill(self) -> int:
        self._child.kill()
        status = self._child.wait()
        if self._guard.returncode is None:
            self._guard.communicate()
        return status


def free_port() -> int:
    """A loopback port below the ephemeral range, so that no outgoing connection takes it while a server restarts."""
    generator = random.Random(os.urandom(8))  # the global one may be seeded alike in parallel processes
    while True:
        port = generator.randrange(15000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
