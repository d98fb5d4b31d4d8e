"""What every stage that calls models shares: working through its jobs, and how that ended."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from rankjudge.core.text import counted
from rankjudge.models.blocking import for_each, run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.chat import CallFailed, Deferred
from rankjudge.models.report import CallReport
from rankjudge.models.spec import Model

J = TypeVar("J")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class StageResult:
    unfinished: int  # pairs, matches or rows that a rerun would go on with
    calls: CallReport
    notes: tuple[str, ...]

    @property
    def complete(self) -> bool:
        return not self.unfinished

    def messages(self) -> list[str]:
        """What to tell the user."""
        return [*self.notes, *self.calls.messages()]

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return {
            "complete": self.complete,
            "unfinished": self.unfinished,
            "calls": self.calls.to_dict(),
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Outcomes(Generic[T]):
    """In the jobs' order. A job that still awaits a reply is in neither list."""

    done: list[T]
    failures: list[str]


@dataclass(frozen=True)
class Work:
    caller: Caller
    advance: Callable[[], None]

    async def each(
        self, jobs: Iterable[J], do: Callable[[J], Awaitable[T]], models: Iterable[Model]
    ) -> Outcomes[T]:
        """Do as many jobs at once as `models` allow. `do` may raise `Deferred` or `CallFailed`."""
        done: dict[int, T] = {}
        failures: dict[int, str] = {}

        async def attempt(numbered: tuple[int, J]) -> None:
            number, job = numbered
            try:
                done[number] = await do(job)
            except CallFailed as failure:
                failures[number] = str(failure)
            except Deferred:
                pass
            self.advance()

        await for_each(enumerate(jobs), attempt, max(map(self.caller.width, models)))
        return Outcomes([done[n] for n in sorted(done)], [failures[n] for n in sorted(failures)])


@asynccontextmanager
async def working(caller: Caller, title: str, jobs: int, progress: bool) -> AsyncIterator[Work]:
    """Open `caller` under a progress bar, for a stage with several sets of jobs."""
    async with caller:
        with progress_bar(title, jobs, caller, progress) as advance:
            yield Work(caller, advance)


def run_jobs(
    caller: Caller,
    title: str,
    jobs: Sequence[J],
    do: Callable[[J], Awaitable[T]],
    models: Iterable[Model],
    progress: bool,
) -> Outcomes[T]:
    """A stage with one set of jobs, from ordinary code."""

    async def run() -> Outcomes[T]:
        async with working(caller, title, len(jobs), progress) as work:
            return await work.each(jobs, do, models)

    return run_blocking(run())


@contextmanager
def progress_bar(
    title: str, total: int, caller: Caller, show: bool
) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` things is done. It shows the running cost."""
    console = Console(stderr=True)
    if not show or not (console.is_terminal or console.is_jupyter):
        yield lambda: None
        return

    class Spend:
        def __str__(self) -> str:
            report = caller.report
            cost = "" if report.cost_usd is None else f", ${report.cost_usd:,.4f}"
            return f"{report.calls:,} calls{cost}"

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns,
        "{task.fields[spend]}",
        console=console,
        refresh_per_second=4,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=total, spend=Spend())
        yield lambda: bar.advance(task)


def failure_notes(reasons: Sequence[str], noun: str) -> list[str]:
    if not reasons:
        return []
    count = counted(len(reasons), noun)
    return [f"{count} failed, and a rerun tries again. One reason: {min(reasons)}"]
