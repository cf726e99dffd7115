"""Benchmarks of proxjax against baseline solvers at equal accuracy. Run `python -m benchmarks --help`."""
