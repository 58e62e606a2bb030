"""The batched eigensolver: dense for small subgraphs, block Lanczos for the others."""
