"""gpucp beside its peers. Run `python -m benchmarks --help`; docs/benchmarks.md explains the method."""
