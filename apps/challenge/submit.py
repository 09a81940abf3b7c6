"""`uv run apps/challenge/submit.py ARGS` is `gqa submit ARGS`."""

import sys

from gqa_challenge.cli import main

if __name__ == "__main__":
    main(["submit", *sys.argv[1:]])
