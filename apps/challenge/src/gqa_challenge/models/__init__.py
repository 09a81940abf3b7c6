"""The reasoners, and the model that sums their logits."""
