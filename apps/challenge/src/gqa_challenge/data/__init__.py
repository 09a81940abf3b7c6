"""From a data folder to batches: questions, sources of knowledge, and regions."""
