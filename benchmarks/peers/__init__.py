"""The peers' code that more than one row uses. None of it calls gpucp."""
