"""Unpickling that runs no code of the file's choosing: only listed data classes and scikit-learn's are rebuilt."""

from __future__ import annotations

import io
import pickle
import re
from enum import EnumType
from typing import Any

import numpy as np

from gpucp.backend.state import KINDS
from gpucp.errors import InputError

LISTED = {
    "builtins": "bool bytearray complex dict float frozenset int list object range set slice str",
    "collections": "OrderedDict defaultdict deque",
    "datetime": "date datetime timedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "numpy": "bool dtype float32 float64 int32 int64 mean median ndarray number",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "numpy.ma": "MaskedArray",
    "numpy.ma.core": "_mareconstruct",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "pandas": "Categorical CategoricalDtype DataFrame Index RangeIndex Series StringDtype",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas._libs.internals": "_unpickle_block",
    "pandas.arrays": "ArrowStringArray",
    "pandas.core.frame": "DataFrame",
    "pandas.core.indexes.base": "Index _new_Index",
    "pandas.core.indexes.range": "RangeIndex",
    "pandas.core.internals.managers": "BlockManager SingleBlockManager",
    "pandas.core.series": "Series",
    "pyarrow.lib": "_restore_array py_buffer type_for_alias",
    "scipy.sparse._csr": "csr_array csr_matrix",
}
# Where else a class may come from. `_loss` is the name under which scikit-learn's losses are pickled.
SKLEARN = re.compile(r"_loss|sklearn(?!.*(?:externals|datasets|test|_build|check))(?:\.\w+)+")
OTHERS = re.compile(r"numpy(?:\._core\._multiarray_umath)?|gpucp(?:\.models\.\w+)?")
SKLEARN_FUNCTIONS = re.compile(r"__pyx_unpickle_\w+|newObj|f_classif|f_regression|\w+_score|\w+_error")


class Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, trust: bool) -> None:
        super().__init__(io.BytesIO(content))
        self.trust = trust

    def find_class(self, module: str, name: str) -> Any:
        if self.trust or name in LISTED.get(module, "").split():
            return super().find_class(module, name)
        # A dotted name, or one that a module has imported, could lead anywhere.
        if "." not in name and (SKLEARN.fullmatch(module) or OTHERS.fullmatch(module)):
            found = super().find_class(module, name)
            if (
                isinstance(found, np.ufunc | EnumType)
                or any(found is kind for kind in KINDS.values())
                or _is_sklearns(found)
            ):
                return found
        raise InputError(
            f"it holds {module}.{name}, and loading that can run any code: pass trust=True if you trust the file",
            "trust=True",
        )


def _is_sklearns(found: Any) -> bool:
    is_data = isinstance(found, type) or SKLEARN_FUNCTIONS.fullmatch(getattr(found, "__name__", ""))
    return bool(is_data and SKLEARN.fullmatch(getattr(found, "__module__", "")))
