"""Parameters are checked, and read from text, by the annotations of each method's `__init__`."""

from functools import cache
from typing import Annotated, Any, get_type_hints

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

Count = Annotated[int, Field(ge=1, le=10**12)]
NeighbourCount = Annotated[int, Field(ge=1, le=1000)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=0.5)]


@cache
def parameters_of(method: type) -> dict[str, TypeAdapter]:
    hints = get_type_hints(method.__init__, include_extras=True)  # type: ignore[misc]
    return {name: TypeAdapter(hint) for name, hint in hints.items() if name != "return"}


def read_parameter(method: type, name: str, value: Any, strict: bool = False) -> Any:
    """The value as the parameter's type, or a ValueError that says what the parameter takes."""
    try:
        plain = value.item() if isinstance(value, np.generic) else value
        return parameters_of(method)[name].validate_python(plain, strict=strict)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise ValueError(f"{name}={value!r}: {name} {problem}") from None


def check_parameters(estimator: object) -> None:
    method: type = type(estimator)
    for name in parameters_of(method):
        read_parameter(method, name, getattr(estimator, name), strict=True)
