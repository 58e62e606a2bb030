"""scikit-learn's parameter protocol for dataclasses, so that `clone` and grid searches work."""

from __future__ import annotations

import dataclasses
from typing import Any, Self

from gpucp.errors import InputError


@dataclasses.dataclass(eq=False)
class Params:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params"):
                params |= {f"{name}__{inner}": setting for inner, setting in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        known = self.get_params(deep=False)
        for path in sorted(params, key=len):  # a part is replaced before its own parameters are set
            name, _, inner = path.partition("__")
            if name not in known:
                raise InputError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
            if inner and not hasattr(getattr(self, name), "set_params"):
                raise InputError(f"{path} cannot be set: {name} is {getattr(self, name)!r}, which has no parameters")
            if inner:
                getattr(self, name).set_params(**{inner: params[path]})
            else:
                setattr(self, name, params[path])
        return self
