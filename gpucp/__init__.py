"""Conformal prediction intervals for ego, snowball and random-walk samples of a network."""

import lazy_loader

__version__ = "0.1.0"

# The names are in __init__.pyi. They load on first use, so that `gpucp --help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
