"""`python -m gqa_challenge`, which is how `torchrun -m` starts the command."""

from gqa_challenge.cli import main

main()
