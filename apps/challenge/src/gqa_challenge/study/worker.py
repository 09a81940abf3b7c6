"""A process of `crew.py`. For each cell that it is sent, it sends back what the run says, and then
None or the run's error."""

import os
import sys
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection

from gqa_challenge.pipeline import carry_out
from gqa_challenge.voice import Voice


@dataclass(frozen=True, kw_only=True)
class _Relay(Voice):
    study: Connection

    def say(self, line: str) -> None:
        self.study.send(line)


def _end_with_the_study() -> None:
    """Standard input closes even if the study is killed. An orphan would keep its cell locked."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _serve(study: Connection) -> None:
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    while True:
        flags = study.recv()
        try:
            carry_out(flags, None, _Relay(study=study))
        except Exception as error:
            error.add_note(f"In the process for {flags.out}:\n{traceback.format_exc()}")
            study.send(error)
        else:
            study.send(None)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
