"""From the executor's candidate answers to calibrated probabilities."""
