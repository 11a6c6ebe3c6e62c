"""A program and all its descendants, which are paused, measured and terminated together.

Run as a file, this module kills the processes of the run whose ID is its argument.
"""

import os
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signals
from subprocess import DEVNULL, PIPE, Popen

import psutil

RUN_ID_VARIABLE = "TUNE_RUN_ID"
"""Identifies a descendant that has left the process group and has lost its parent."""
TERMINATION_TIMEOUT_SECONDS = 2.0
# The guard's stdin closes when this process exits for any reason, including SIGKILL.
_GUARD_SCRIPT = 'read group; read _; [ -n "$group" ] && kill -s KILL -- "-$group"; exec "$@"'


class ProcessTree:
    def __init__(
        self, arguments: Sequence[str], directory: str, variables: Mapping[str, str], stdout: int, stderr: int
    ) -> None:
        """Starts the program in a new session. Raises `OSError` if it cannot be executed."""
        self._run_id, self._cpu_seconds = uuid.uuid4().hex, 0.0
        self._known_pids = set(psutil.pids())
        self.start_time = time.time() - 0.05  # File times come from a coarser clock.
        guard_command = ["/bin/sh", "-c", _GUARD_SCRIPT, "tune-guard", sys.executable, "-P", __file__]
        self._guard = Popen(
            [*guard_command, self._run_id],
            bufsize=0,
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,
        )
        try:
            self._process = Popen(
                arguments,
                cwd=directory,
                env={**variables, RUN_ID_VARIABLE: self._run_id},
                stdin=DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except BaseException:
            self._stop_guard()
            raise
        self._pid = self._process.pid
        self._members = {self._pid: psutil.Process(self._pid)}
        self.seen_pids = {self._pid}
        assert self._guard.stdin
        self._guard.stdin.write(b"%d\n" % self._pid)

    def refresh_members(self) -> None:
        """Examines only the processes that are new since the last call."""
        pids = set(psutil.pids())
        members = {pid: member for pid, member in self._members.items() if pid in pids}
        for pid in sorted(pids - self._known_pids - members.keys()):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                is_related = os.getsid(pid) == self._pid or process.ppid() in members
                if is_related or _belongs_to_run(process, self._run_id):
                    members[pid] = process
        self._members, self._known_pids = members, pids
        self.seen_pids.update(members)

    def list_pids(self) -> list[int]:
        return list(self._members)

    def list_open_files(self) -> set[Path]:
        paths = set[Path]()
        for member in self._members.values():
            with suppress(psutil.Error):
                paths.update(Path(file.path) for file in member.open_files())
        return paths

    def get_cpu_seconds(self) -> float:
        total = 0.0
        for member in self._members.values():
            with suppress(psutil.Error):
                total += sum(member.cpu_times()[:4])
        self._cpu_seconds = max(self._cpu_seconds, total)
        return self._cpu_seconds

    def has_exited(self) -> bool:
        """The program is not reaped until `close`, so that no other process group can take its ID."""
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def pause(self) -> None:
        self._send_signal(SIGSTOP)

    def resume(self) -> None:
        self._send_signal(SIGCONT)

    def _send_signal(self, signal: Signals) -> None:
        self.refresh_members()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal)
        for pid, member in self._members.items():
            with suppress(psutil.Error, OSError):
                if os.getpgid(pid) != self._pid:
                    member.send_signal(signal)

    def close(self) -> int:
        """Ends every process, by SIGTERM and then SIGKILL, and returns the program's exit status."""
        if self._process.returncode is not None:
            return self._process.returncode
        try:
            self.get_cpu_seconds()
            self._send_signal(SIGTERM)
            self._send_signal(SIGCONT)
            deadline = time.monotonic() + TERMINATION_TIMEOUT_SECONDS
            while not self.has_exited() and time.monotonic() < deadline:
                time.sleep(0.002)
        finally:
            self._send_signal(SIGSTOP)  # A stopped process cannot fork between the search and the kill.
            self._send_signal(SIGKILL)
            _, status, usage = os.wait4(self._pid, 0)
            self._process.returncode = os.waitstatus_to_exitcode(status)
            self._cpu_seconds, self._members = max(self._cpu_seconds, usage.ru_utime + usage.ru_stime), {}
            self._stop_guard()
        return self._process.returncode

    def _stop_guard(self) -> None:
        self._guard.kill()
        self._guard.communicate()


def _belongs_to_run(process: psutil.Process, run_id: str) -> bool:
    return process.environ().get(RUN_ID_VARIABLE) == run_id


def kill_run(run_id: str) -> None:
    """Kills each process that has inherited `run_id`, and its descendants."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _belongs_to_run(process, run_id):
                process.suspend()
                for member in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        member.kill()


if __name__ == "__main__":
    kill_run(sys.argv[1])
