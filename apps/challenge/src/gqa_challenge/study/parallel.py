"""Trains several runs at once, in worker processes that share the CPU's threads.

A step is many small operations, so two runs on a thread each finish sooner than the same two, in
turn, on two threads. The workers are plain subprocesses: `multiprocessing` would start them by
running the caller's script again.
"""

import logging
import os
import subprocess
import sys
import threading
import tomllib
import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe, wait

import torch
from gqa_engine import tune_cpu_runtime

from gqa_challenge.commands.submit import submit
from gqa_challenge.config.files import format_config
from gqa_challenge.config.flags import Submit
from gqa_challenge.config.options import checked
from gqa_challenge.errors import RunError

logger = logging.getLogger(__name__)


def train_in_parallel(runs: Sequence[Submit], jobs: int) -> None:
    """The first failure is raised here and stops the other runs, which keep their checkpoints."""
    threads = max(1, torch.get_num_threads() // jobs)
    waiting, running = deque(enumerate(runs, 1)), dict[Connection, str]()

    def assign(worker: Connection) -> None:
        if waiting:
            number, flags = waiting.popleft()
            running[worker] = flags.out.name if flags.out else ""
            logger.info("[%d/%d] %s", number, len(runs), running[worker])
            worker.send(format_config(flags))

    with ExitStack() as held:
        for _ in range(min(jobs, len(runs))):
            assign(_start(threads, held))
        while running:
            ready = wait(running)
            for worker in [each for each in running if each in ready]:
                match _receive(worker, running[worker]):
                    case str(text):
                        for line in filter(None, text.splitlines()):
                            logger.info("  %s: %s", running[worker], line)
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
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env=os.environ
            | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
            | {"PYTHONPATH": os.pathsep.join(sys.path), "TQDM_DISABLE": "1"},
            process_group=0,  # Ctrl-C is for the study to report
        )
    held.enter_context(process)
    held.callback(process.kill)
    return ours


def _receive(worker: Connection, name: str) -> object:
    try:
        return worker.recv()
    except (EOFError, ConnectionResetError):
        raise RunError(
            f"the process training {name} died; if memory ran out, repeat with --jobs 1"
        ) from None


def _serve(study: Connection) -> None:
    """For each config that it is sent, a worker sends its log, and then None or the run's error."""

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name.startswith("gqa_"):
                study.send(record.getMessage())

    def end_with_the_study() -> None:
        # Standard input closes even if the study is killed. An orphan would keep its run locked.
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=end_with_the_study, daemon=True).start()
    logging.basicConfig(level=logging.INFO, handlers=[Relay()])
    tune_cpu_runtime()
    while True:
        config = study.recv()
        try:
            submit(checked(Submit, tomllib.loads(config)))
        except Exception as error:
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            study.send(error)
        else:
            study.send(None)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
