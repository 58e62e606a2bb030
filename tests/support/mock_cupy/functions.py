"""The CuPy functions that gpucp may use. Add one only after reading it in CuPy's source."""

import operator
from functools import cache

import numpy as np

from tests.support.mock_cupy.array import Capsule, activity, inside, ndarray, operand, wrap

# Without `where=`, `dtype=` or methods such as `at` and `reduceat`.
UFUNCS = """
    abs absolute add arctan2 bitwise_and bitwise_count bitwise_or bitwise_xor cbrt ceil copysign cos divide equal exp
    expm1 floor floor_divide fmax fmin greater greater_equal hypot invert isfinite isinf isnan left_shift less
    less_equal log log1p log2 log10 logical_and logical_not logical_or logical_xor matmul maximum minimum mod multiply
    negative nextafter not_equal power reciprocal remainder right_shift rint sign signbit sin sqrt square subtract tanh
    trunc
""".split()  # noqa: SIM905

# The parameters that CuPy and NumPy share, in order; those after * go by keyword.
# name! is a device array, name? is one or a scalar, name+ is a sequence of them, and the rest are host values.
REDUCTION = "a! axis dtype out! keepdims"
SELECTION = "a! axis out! keepdims"
SIGNATURES = {
    **dict.fromkeys(["empty", "ones", "zeros"], "shape dtype order"),
    **dict.fromkeys(["empty_like", "ones_like", "zeros_like"], "a! dtype"),
    **dict.fromkeys(["mean", "nanmean", "nansum", "prod", "sum"], REDUCTION),
    **dict.fromkeys(["all", "any", "max", "min", "nanmax", "nanmin"], SELECTION),
    **dict.fromkeys(["argmax", "argmin"], "a! axis * keepdims"),
    **dict.fromkeys(["std", "var"], "a! axis dtype out! ddof keepdims"),
    **dict.fromkeys(["column_stack", "hstack", "vstack"], "tup+"),
    **dict.fromkeys(["concatenate", "stack"], "tup+ axis * dtype"),
    **dict.fromkeys(["count_nonzero", "expand_dims", "flip", "sort", "squeeze"], "a! axis"),
    **dict.fromkeys(["flatnonzero", "isneginf", "isposinf", "nonzero", "ravel"], "a!"),
    **dict.fromkeys(["array_equal", "dot", "linalg.solve", "outer"], "a! b!"),
    **dict.fromkeys(["allclose", "isclose"], "a! b? rtol atol equal_nan"),
    **dict.fromkeys(["diag", "tril", "triu"], "m! k"),
    **dict.fromkeys(["diagonal", "trace"], "a! offset axis1 axis2"),
    **dict.fromkeys(["linalg.eigh", "linalg.eigvalsh"], "a! UPLO"),
    **dict.fromkeys(["linalg.cholesky", "linalg.inv"], "a!"),
    "append": "arr! values? axis",
    "arange": "start stop step dtype",
    "argsort": "a! axis kind",
    "ascontiguousarray": "a! dtype",
    "bincount": "x! weights! minlength",
    "broadcast_to": "array! shape",
    "clip": "a! a_min? a_max? out!",
    "copyto": "dst! src? casting where!",
    "cumsum": "a! axis dtype out!",
    "diff": "a! n axis prepend? append?",
    "digitize": "x! bins! right",
    "einsum": "subscripts a! b! c! d!",
    "eye": "N M k dtype",
    "full": "shape fill_value? dtype",
    "full_like": "a! fill_value? dtype",
    "interp": "x! xp! fp!",
    "isin": "element! test_elements! assume_unique invert",
    "linalg.norm": "x! ord axis keepdims",
    "linalg.pinv": "a! rcond",
    "linalg.qr": "a! mode",
    "linalg.svd": "a! full_matrices compute_uv",
    "linspace": "start stop num endpoint * dtype",
    "median": "a! axis * keepdims",
    "moveaxis": "a! source destination",
    "nan_to_num": "x! copy nan posinf neginf",
    "quantile": "a! q axis * method keepdims",
    "repeat": "a! repeats? axis",
    "reshape": "a! newshape",
    "roll": "a! shift axis",
    "round": "a! decimals",
    "searchsorted": "a! v? side",
    "swapaxes": "a! axis1 axis2",
    "take": "a! indices? axis out!",
    "take_along_axis": "a! indices! axis",
    "tile": "A! reps",
    "transpose": "a! axes",
    "unique": "ar! return_index return_inverse return_counts",
    "where": "condition! x? y?",
}
# The host must wait for these: the size of the result depends on the values.
SYNCHRONISING = {"flatnonzero", "nonzero", "repeat", "unique"}
# CuPy compiles two CUB kernels for each of these on Booleans, which takes seconds on a cold machine.
SLOW_ON_BOOLEANS = {"sum", "mean", "max", "min", "argmax", "argmin"}
ALWAYS_SLOW = {"all", "any", "count_nonzero", "array_equal", "allclose", "bincount", "nanmean", "nanmax", "nanmin"}
POISONED_BYTES = 2**22


def _empty(*arguments, **keywords):
    """Memory from CuPy's pool is rarely zero."""
    values = np.empty(*arguments, **keywords)
    values.ravel("K").view(np.uint8)[:POISONED_BYTES] = 1 if values.dtype == bool else 0xCD
    return values


def _argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return np.argsort(a, axis, "stable")


def _cumsum(a, axis=None, dtype=None, out=None):
    """CuPy scans along the last axis, so along any other the result is not C-contiguous."""
    if axis is None or out is not None:
        return np.cumsum(a, axis, dtype, out)
    return np.moveaxis(np.ascontiguousarray(np.cumsum(np.moveaxis(a, axis, -1), -1, dtype)), -1, axis)


def _searchsorted(a, v, side="left"):
    if not isinstance(v, np.ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    return np.searchsorted(a, v, side)


UNLIKE_NUMPY = {
    "argsort": _argsort,
    "cumsum": _cumsum,
    "empty": _empty,
    "empty_like": lambda a, dtype=None: _empty(a.shape, dtype or a.dtype),
    "searchsorted": _searchsorted,
}


def _argument(function, parameter, value):
    what = f"{function}'s {parameter.rstrip('!?+')}"
    if parameter.endswith("+"):
        return [inside(part, what) for part in value]
    if parameter.endswith("?"):
        return operand(value, what)
    if parameter.endswith("!"):
        return None if value is None else inside(value, what)
    if any(isinstance(part, ndarray) for part in (value if isinstance(value, tuple | list) else [value])):
        raise TypeError(f"{what} must be a host value: convert it with int() or float()")
    return value


@cache
def look_up(name):
    if name in UFUNCS:
        signature = "x1? x2? "[: 4 * getattr(np, name).nin] + "out!"
    elif name in SIGNATURES:
        signature = SIGNATURES[name]
    else:
        raise AttributeError(f"cupy.{name} is not in the subset that gpucp uses: see tests/support/mock_cupy")
    positional = signature.partition("*")[0].split()
    by_name = {parameter.rstrip("!?+"): parameter for parameter in signature.split()}
    compute = UNLIKE_NUMPY.get(name) or operator.attrgetter(name)(np)

    def function(*arguments, **keywords):
        if len(arguments) > len(positional) or keywords.keys() - by_name.keys():
            raise TypeError(f"of cupy.{name}, gpucp may use only: {signature}")
        if name in ALWAYS_SLOW or (name in SLOW_ON_BOOLEANS and getattr(arguments[0], "dtype", None) == np.bool_):
            raise TypeError(f"{name} is slow to compile here: see reading.py and keyed.py in gpucp/backend")
        activity["operations"] += 1
        activity["synchronisations"] += name in SYNCHRONISING
        with np.errstate(all="ignore"):
            result = compute(
                *(_argument(name, *pair) for pair in zip(positional, arguments, strict=False)),
                **{key: _argument(name, by_name[key], value) for key, value in keywords.items()},
            )
        return wrap(result) if keywords.get("out") is None else keywords["out"]

    return function


class _Linalg:
    def __getattr__(self, name):
        return look_up(f"linalg.{name}")


linalg = _Linalg()


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        values = np.asarray(a._values, dtype, order)
        return a if values is a._values else ndarray(values)
    activity["uploads"] += 1
    return ndarray(np.array(a, dtype, order=order or "K"))


def array(obj, dtype=None):
    return asarray(obj, dtype).copy("K")


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def from_dlpack(array):
    capsule = array.__dlpack__()
    if not isinstance(capsule, Capsule):
        raise TypeError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array(numpy.from_dlpack(input))`.")
    return capsule.array
