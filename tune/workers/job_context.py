"""What a job that runs external programs shares with its `Execution`."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol


class Program(Protocol):
    def list_pids(self) -> list[int]: ...

    def get_cpu_seconds(self) -> float: ...


class ProgramError(Exception):
    """An external program failed. Its `output` is shown in place of a traceback."""

    def __init__(self, message: str, output: str = "", is_external: bool = False) -> None:
        super().__init__(message)
        self.output, self.is_external = output, is_external


@dataclass
class JobContext:
    programs: list[Program] = field(default_factory=list)
    """If there are any, their CPU time is the job's."""
    logs: dict[str, bytes] = field(default_factory=dict)
    """By file name: the logs that the job could not write to the study's directory."""
    is_aborted: bool = False

    def list_pids(self) -> list[int]:
        return [pid for program in self.programs for pid in program.list_pids()]

    def get_cpu_seconds(self) -> float:
        return sum(program.get_cpu_seconds() for program in self.programs)

    def check_not_aborted(self) -> None:
        if self.is_aborted:
            raise ProgramError("The run was aborted")


current_job: ContextVar[JobContext] = ContextVar("current_job")


def get_job_context() -> JobContext:
    """Returns the context of the running job, or an unused one outside a pool."""
    return current_job.get(None) or JobContext()
