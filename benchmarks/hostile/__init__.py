"""A hostile day: the parts of `benchmarks/hostile_day.py`."""
