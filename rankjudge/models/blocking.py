"""Running async work from ordinary code."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar, cast

from rankjudge.core.errors import InputError

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end, in a script or inside a notebook's event loop.

    An interrupt cancels the coroutine and lets it clean up; a second one cuts that short.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    results: list[T] = []

    async def main() -> None:  # returns nothing, as Python 3.11 would spell out all that it did
        results.append(await coroutine)

    asyncio.run(main())
    return results[0]


def _run_in_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        task = asyncio.create_task(coroutine)
        started.set_result(task)
        return await task

    interrupt = None
    with ThreadPoolExecutor(1) as thread:
        finished = thread.submit(asyncio.run, main())
        while not finished.done():
            try:
                while not finished.done():
                    wait([finished], 0.1)  # an endless wait is deaf to a notebook's interrupt
            except KeyboardInterrupt as error:
                interrupt, task = error, started.result()
                with suppress(RuntimeError):  # the loop has just closed
                    task.get_loop().call_soon_threadsafe(task.cancel)
    if interrupt:
        raise interrupt
    return finished.result()


async def for_each(items: Iterable[T], function: Callable[[T], Awaitable[Any]], width: int) -> None:
    """Await `function` on each item, `width` at a time. The first failure cancels the rest."""
    remaining = iter(items)

    async def work(first: T) -> None:
        await function(first)
        for number, item in enumerate(remaining):
            if number % 8 == 0:  # stored replies never suspend, which would starve live calls
                await asyncio.sleep(0)
            await function(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _, first in zip(range(max(width, 1)), remaining, strict=False):
                workers.create_task(work(first))
    except BaseExceptionGroup as failures:
        failure = failures.exceptions[0]
    else:
        return
    raise failure


async def all_finished(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Their results. A failure is raised once all have ended, so one batch asks for them all."""
    steps = list(steps)
    if len(steps) == 1:  # the usual match, which a task of its own would slow
        return [await steps[0]]
    results = await asyncio.gather(*steps, return_exceptions=True)
    if failures := [result for result in results if isinstance(result, BaseException)]:
        # Bad input first: it stops the run, which may be all that held the others up.
        raise min(failures, key=lambda failure: not isinstance(failure, InputError))
    return cast(list[T], results)
