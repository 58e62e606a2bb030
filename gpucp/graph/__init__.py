"""The graph, and the batched kernels that search and sample it."""
