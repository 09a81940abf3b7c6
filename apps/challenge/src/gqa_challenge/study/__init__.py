"""`gqa study`: the paper's Table 1, measured on your data, and a report on it."""
