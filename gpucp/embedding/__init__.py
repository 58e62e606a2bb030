"""The spectral embedding and its eigensolvers."""
