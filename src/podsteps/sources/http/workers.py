"""Runs generators in threads, and yields their items in the order of the generators."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from queue import Queue, ShutDown
from threading import Event, Thread
from typing import Any

from podsteps.sources.http.session import Session

# Together these bound the pages in memory, however slow the first job or the consumer is.
JOBS_PER_WORKER = 4
PAGES_PER_JOB = 4

type Job = Callable[[Session], Iterator[list[Any]]]
type PageQueue = Queue[list[Any]]


def run_jobs(
    jobs: Iterable[Job], open_session: Callable[[Event], Session], concurrency: int
) -> Generator[list[Any]]:
    """Yield the pages of each job in order, while up to `concurrency` jobs run.

    `jobs` is iterated in the caller's thread. After an error or `close`, no further request is sent.
    """
    tasks: Queue[tuple[Job, PageQueue]] = Queue()
    outputs: deque[PageQueue] = deque()
    errors: list[BaseException] = []
    cancellation, remaining_jobs, worker_count = Event(), iter(jobs), 0

    def run_worker(session: Session) -> None:
        with closing(session):
            for job, output in _iterate_queue(tasks):
                try:
                    for page in job(session):
                        output.put(page)
                except BaseException as error:
                    errors.append(error)  # Before the errors that the cancellation causes.
                    cancellation.set()
                output.shutdown()

    try:
        while True:
            for job in islice(remaining_jobs, concurrency * JOBS_PER_WORKER - len(outputs)):
                outputs.append(Queue(PAGES_PER_JOB))
                tasks.put((job, outputs[-1]))
                if worker_count < concurrency:
                    worker_count += 1
                    # Not joined, so that closing is not delayed by a worker that waits to retry.
                    Thread(target=run_worker, args=[open_session(cancellation)], daemon=True).start()
            if not outputs:
                return
            yield from _iterate_queue(outputs[0])
            if errors:
                raise errors[0]
            outputs.popleft()
    finally:
        cancellation.set()
        tasks.shutdown(immediate=True)
        for output in outputs:
            output.shutdown(immediate=True)


def _iterate_queue[T](queue: Queue[T]) -> Iterator[T]:
    with suppress(ShutDown):
        while True:
            yield queue.get()
