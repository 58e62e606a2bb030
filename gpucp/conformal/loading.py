"""Opens a fit of any format."""

from __future__ import annotations

import pickle
from typing import Any

from gpucp.conformal.estimator import ConformalEstimator
from gpucp.conformal.files import import_stored_kinds, read_state
from gpucp.conformal.format_1 import read_pickle
from gpucp.errors import InputError
from gpucp.io.files import PathLike, as_path, naming

ZIP = b"PK"


def load(path: PathLike, *, trust: bool = False) -> Any:
    """The estimator that `save` or pickle wrote to `path`, by this or any earlier version of gpucp.

    No stored code runs. A fit that holds code, such as an estimator class of your own, loads only with `trust`.
    """
    path = as_path(path)
    import_stored_kinds()
    with naming(path):
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(str(error.strerror).lower()) from error
        if not content.startswith((ZIP, pickle.PROTO)):
            raise InputError("this is not a saved fit")
        try:
            loaded = read_state(content, trust).rebuild() if content.startswith(ZIP) else read_pickle(content, trust)
        except InputError:
            raise
        except ImportError as error:
            raise InputError(f"the fit needs a package that is not installed: {error}") from error
        except Exception as error:  # damage can surface as nearly any error
            raise InputError(f"the file is damaged, or is not a saved fit ({type(error).__name__}: {error})") from error
        if not isinstance(loaded, ConformalEstimator):
            raise InputError(f"this is not a saved fit, but a {type(loaded).__name__}")
        return loaded
