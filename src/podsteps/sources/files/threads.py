"""Running the stages of a pipeline in threads. Arrow and NumPy release the GIL, so the stages overlap."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat

# Each thread holds a chunk in memory, and three convert faster than one PostgreSQL connection can write.
MAX_THREAD_COUNT = 3


def get_thread_count() -> int:
    return min(os.process_cpu_count() or 1, MAX_THREAD_COUNT)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, thread_count: int = 1, lookahead: int = 2
) -> Generator[Result]:
    """Yield `function` of each item in order. The calling thread fetches up to `lookahead` items ahead."""
    executor = ThreadPoolExecutor(thread_count)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > lookahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def map_in_background[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result]:
    """Yield `function` of each item in order. One thread fetches `items`, and several others apply it."""
    thread_count = get_thread_count()
    with ThreadPoolExecutor(thread_count) as executor:
        futures = (executor.submit(function, item) for item in items)
        fetched = map_in_threads(lambda _: next(futures, None), repeat(None), lookahead=thread_count)
        with closing(fetched):
            while future := next(fetched):
                yield future.result()
