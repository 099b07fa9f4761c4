"""Times Lineo beside the reference stack. Run it with `python -m benchmarks`."""
