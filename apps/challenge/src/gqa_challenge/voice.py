"""What a run tells its user."""

import sys
from dataclasses import dataclass

from tqdm import tqdm


@dataclass(frozen=True)
class Voice:
    on: bool = False

    @property
    def bars(self) -> bool:
        """Progress bars would flood a log file."""
        return self.on and sys.stderr.isatty()

    def say(self, line: str) -> None:
        if self.on:
            tqdm.write(line)
            sys.stdout.flush()


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def time_text(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{max(seconds, 1):.0f} s"
