"""Simulated detections: true graphs with a detector's errors. Nothing here imports torch."""
