"""The gqa command: late fusion, training, submission and the paper's study."""
