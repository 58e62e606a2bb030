"""The stand-in's array: NumPy inside, but with CuPy's refusals."""

import operator
import weakref
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

DLPACK_CPU, DLPACK_CUDA = 1, 2
SCALARS = (bool, int, float, np.bool_, np.number)

activity = Counter()
# The arrays whose address was asked for, so that a launch can check the size of its scratch.
addressed = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Device:
    id: int = 0


@dataclass(frozen=True)
class Capsule:
    """DLPack's handle on GPU memory, of which no host library can make an array."""

    array: "ndarray"


def wrap(result):
    """NumPy's result as CuPy would give it: even a single number stays on the device."""
    if isinstance(result, tuple | list):
        return tuple(wrap(part) for part in result)
    return None if result is None else ndarray(np.asarray(result))


def inside(value, what):
    if not isinstance(value, ndarray):
        raise TypeError(f"Unsupported type {type(value)}: {what} must be a CuPy array")
    return value._values


def operand(value, what):
    return value if value is None or isinstance(value, SCALARS) else inside(value, what)


def _forwarded(name):
    def method(self, *arguments, **keywords):
        return _functions().look_up(name)(self, *arguments, **keywords)

    return method


def _functions():
    from tests.support.mock_cupy import functions

    return functions


class ndarray:
    __slots__ = ("__weakref__", "_values")
    __hash__ = None
    __array_priority__ = 100
    device = Device()

    def __init__(self, values):
        if values.dtype.kind not in "biuf":
            raise ValueError(f"Unsupported dtype {values.dtype}")
        self._values = values

    dtype = property(operator.attrgetter("_values.dtype"))
    itemsize = property(operator.attrgetter("_values.itemsize"))
    nbytes = property(operator.attrgetter("_values.nbytes"))
    ndim = property(operator.attrgetter("_values.ndim"))
    shape = property(operator.attrgetter("_values.shape"))
    size = property(operator.attrgetter("_values.size"))
    strides = property(operator.attrgetter("_values.strides"))
    T = property(lambda self: ndarray(self._values.T))
    mT = property(lambda self: ndarray(self._values.mT))

    @property
    def flags(self):
        return SimpleNamespace(
            c_contiguous=self._values.flags.c_contiguous, f_contiguous=self._values.flags.f_contiguous
        )

    @property
    def data(self):
        addressed[self._values.ctypes.data] = self
        return SimpleNamespace(ptr=self._values.ctypes.data if self.size else 0)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def get(self):
        activity.update(("downloads", "synchronisations"))
        return self._values.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self._values)

    def __str__(self):
        return str(self._values)

    def __format__(self, specification):
        return format(self.get(), specification)

    def __reduce__(self):
        return _functions().array, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        if method != "__call__":
            return NotImplemented
        return _functions().look_up(ufunc.__name__)(*inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        prefix = "linalg." if function.__module__ == "numpy.linalg" else ""
        return _functions().look_up(prefix + function.__name__)(*arguments, **keywords)

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.device.id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device != (DLPACK_CPU, 0):
            return Capsule(self)
        if copy is False:
            raise ValueError("GPU memory cannot be exported to CPU without copy.")
        return self.get().__dlpack__(max_version=max_version)

    def __getitem__(self, index):
        """An index out of range raises, where CuPy would wrap around in silence."""
        return wrap(self._values[_index(index)])

    def __setitem__(self, index, value):
        index, value = _index(index), operand(value, "an assigned value")
        activity["operations"] += 1
        scatters = any(isinstance(part, np.ndarray) and part.dtype.kind in "iu" for part in index)
        assigned = np.array(value).astype(self.dtype) if scatters else None
        self._values[index] = value
        if scatters and not np.array_equal(*np.broadcast_arrays(self._values[index], assigned), equal_nan=True):
            raise ValueError("different values are assigned to one position: on a GPU, any of them may win")

    def astype(self, dtype, order="K", *, copy=True):
        with np.errstate(all="ignore"):
            return ndarray(self._values.astype(dtype, order, copy=copy))

    def copy(self, order="C"):
        return ndarray(self._values.copy(order))

    def view(self, dtype):
        return ndarray(self._values.view(dtype))

    def flatten(self):
        return ndarray(self._values.flatten())

    def reshape(self, *shape):
        return ndarray(self._values.reshape(*shape))

    def transpose(self, *axes):
        return ndarray(self._values.transpose(*axes))

    def fill(self, value):
        self[...] = value

    def clip(self, min=None, max=None, out=None):
        return _functions().look_up("clip")(self, min, max, out)

    def sort(self, axis=-1):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        self._values.sort(axis)


def _index(index):
    """CuPy uploads a list or a NumPy array that is used as an index. A mask makes it wait for the count."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, slice):
            part = slice(*(int(end) if isinstance(end, ndarray) else end for end in (part.start, part.stop, part.step)))
        elif isinstance(part, ndarray):
            part = part._values
        elif isinstance(part, list | np.ndarray):
            activity["uploads"] += 1
        if isinstance(part, np.ndarray):
            activity["operations"] += 1
            activity["synchronisations"] += part.dtype.kind == "b"
        parts.append(part)
    return tuple(parts)


METHODS = (
    "all", "any", "argmax", "argmin", "argsort", "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod",
    "ravel", "repeat", "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "var",
)  # fmt: skip
PLAIN_OPERATORS = {
    "abs": "absolute", "neg": "negative", "invert": "invert", "eq": "equal", "ne": "not_equal", "lt": "less",
    "le": "less_equal", "gt": "greater", "ge": "greater_equal",
}  # fmt: skip
ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift",
}  # fmt: skip


def _add_arithmetic(symbol, name):
    forward = _forwarded(name)
    setattr(ndarray, f"__{symbol}__", forward)
    setattr(ndarray, f"__r{symbol}__", lambda self, other: forward(other, self))
    setattr(ndarray, f"__i{symbol}__", lambda self, other: forward(self, other, out=self))


for _name in METHODS:
    setattr(ndarray, _name, _forwarded(_name))
for _symbol, _name in PLAIN_OPERATORS.items():
    setattr(ndarray, f"__{_symbol}__", _forwarded(_name))
for _symbol, _name in ARITHMETIC.items():
    _add_arithmetic(_symbol, _name)
