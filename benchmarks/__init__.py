"""Accuracy against published measurements, and speed as ratios. `python -m benchmarks` writes both pages."""
