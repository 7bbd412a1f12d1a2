"""Compare corate with its peers: `python -m benchmarks --help`."""
