"""One multi-stream cross-attention branch, adapted to GQA."""
