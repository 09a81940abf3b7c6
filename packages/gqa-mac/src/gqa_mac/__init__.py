"""One MAC reasoning branch, as configured for GQA."""
