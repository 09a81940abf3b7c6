"""`python -m gqa_detect`, which is what torchrun starts."""

from gqa_detect.cli import main

main()
