"""`python -m gqa_eval` is the `gqa-eval` command."""

from gqa_eval.cli import main

raise SystemExit(main())
