"""Trains several cells at once, in worker processes that share out the CPU's threads.

A step is many small operations, so two runs on a thread each finish sooner than the same two, in
turn, on two threads. The workers are plain subprocesses: `multiprocessing` would start them by
running the caller's script again.
"""

import os
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe, wait

import torch

from gqa_challenge.errors import RunError
from gqa_challenge.study.cells import Cell
from gqa_challenge.voice import Voice


def train_together(cells: Sequence[Cell], jobs: int, voice: Voice) -> None:
    """The first failure is raised here and stops the other cells, which keep their checkpoints."""
    threads = max(1, torch.get_num_threads() // jobs)
    waiting, running = deque(enumerate(cells, 1)), dict[Connection, str]()

    def assign(worker: Connection) -> None:
        if waiting:
            number, cell = waiting.popleft()
            voice.say(f"[{number}/{len(cells)}] {cell.folder.name}")
            running[worker] = cell.folder.name
            worker.send(cell.flags)

    with ExitStack() as held:
        for _ in range(min(jobs, len(cells))):
            assign(_start(threads, held))
        while running:
            ready = wait(running)
            for worker in [each for each in running if each in ready]:
                match _hear(worker, running[worker]):
                    case str(text):
                        for line in filter(None, text.splitlines()):
                            voice.say(f"  {running[worker]}: {line}")
                    case Exception() as error:
                        raise error
                    case None:
                        del running[worker]
                        assign(worker)


def _start(threads: int, held: ExitStack) -> Connection:
    ours, theirs = Pipe()
    held.enter_context(ours)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gqa_challenge.study.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env=os.environ
            | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
            | {"PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # Ctrl-C is for the study to report
        )
    held.enter_context(process)
    held.callback(process.kill)
    return ours


def _hear(worker: Connection, name: str) -> object:
    try:
        return worker.recv()
    except (EOFError, ConnectionResetError):
        raise RunError(
            f"the process training {name} died; if memory ran out, repeat with --jobs 1"
        ) from None
