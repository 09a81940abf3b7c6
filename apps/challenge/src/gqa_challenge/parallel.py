"""Calls a function in worker processes that never outlive their parent.

The pool is loky's, because `multiprocessing` would start a worker by running the caller's script
again.
"""

import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from loky import ProcessPoolExecutor

from gqa_challenge.errors import RunError

T = TypeVar("T")


def call_in_workers(
    function: Callable[[T], object],
    items: Sequence[T],
    workers: int,
    variables: Mapping[str, str],
    *,
    advice: str,
) -> None:
    """Calls `function` with each item. The first failure is raised here, and stops all workers.

    `variables` are added to the workers' environment. `advice` says how to use fewer workers.
    """
    workers_end, parents_end = Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(workers_end,), env=variables
    )
    with workers_end, parents_end:
        try:
            for future in as_completed([pool.submit(function, item) for item in items]):
                future.result()
        except BrokenExecutor:
            raise RunError(f"a training process died; if memory ran out, {advice}") from None
        finally:
            pool.shutdown(kill_workers=True)


def _start_worker(parent: Connection) -> None:
    """Makes the worker end when its parent does, as an orphan would keep its run locked.

    loky does not do that if the parent is killed. The system then closes the parent's pipe.
    """

    def end_with_parent() -> None:
        parent.poll(timeout=None)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C
