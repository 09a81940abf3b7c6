"""The official GQA metrics, with intervals and a submission check."""
