"""Read a kernel's parameter types from its source, and check each launch's arguments against them.

CuPy checks neither the count nor the types of a launch's arguments, and a mismatch is silent garbage.

A parameter is a number, a pointer to numbers, or a plain struct of those. A number's type is one of
`NUMBER_TYPES`, a template parameter `T`, or `Real<T>`. A templated struct must name its template
parameters as the kernel does.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpu_kernels.backends.cuda.arrays import DeviceArray, real_dtype

# The first name of each dtype is the one used in template arguments.
NUMBER_TYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(dtype)
    for name, dtype in {
        "bool": np.bool_,
        "u8": np.uint8,
        "u16": np.uint16,
        "int": np.int32,
        "u32": np.uint32,
        "unsigned": np.uint32,
        "i64": np.int64,
        "u64": np.uint64,
        "__half": np.float16,
        "float": np.float32,
        "double": np.float64,
    }.items()
}
_ADDRESS = np.dtype(np.uint64)


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype[Any]  # of the value passed: an address for a pointer, a record for a struct
    points_to: np.dtype[Any] | None = None
    fields: tuple["Parameter", ...] = ()


def parse_parameters(code: str, kernel: str, template_arguments: Sequence[str]) -> tuple[Parameter, ...]:
    """The parameters of `kernel` in `code`, once its template arguments are filled in."""
    code = re.sub(r"//.*", "", code)
    pattern = rf"(?:template\s*<([^<>]*)>\s*)?__global__[^;{{]*?\b{kernel}\s*\(([^()]*)\)"
    if not (match := re.search(pattern, code)):
        raise ValueError(f"found no __global__ function {kernel}")
    names = [declaration.split()[-1] for declaration in (match[1] or "").split(",") if declaration]
    bindings = dict(zip(names, template_arguments, strict=True))
    declarations = re.split(r",(?![^<]*>)", match[2])
    return tuple(_parse(declaration, bindings, code) for declaration in declarations if declaration.strip())


def _parse(declaration: str, bindings: Mapping[str, str], code: str) -> Parameter:
    *type_words, name = re.sub(r"\b(const|__restrict__)\b|\*", " ", declaration).split()
    type_name = " ".join(type_words)
    if (dtype := _number_type(type_name, bindings)) is not None:
        return Parameter(name, _ADDRESS, dtype) if "*" in declaration else Parameter(name, dtype)
    # The data members come first, up to the end of the struct or its first method.
    struct = re.search(rf"struct\s+{type_name.split('<')[0]}\s*{{((?:[^;(){{}}]*;)*)", code)
    if not struct or "*" in declaration:
        raise ValueError(f"cannot pass a kernel the parameter `{declaration.strip()}`")
    fields = tuple(_parse(member, bindings, code) for member in struct[1].split(";")[:-1])
    record = np.dtype([(field.name, field.dtype) for field in fields], align=True)
    return Parameter(name, record, fields=fields)


def _number_type(type_name: str, bindings: Mapping[str, str]) -> np.dtype[Any] | None:
    if narrow := re.fullmatch(r"Real<(\w+)>", type_name):
        return real_dtype(NUMBER_TYPES[bindings.get(narrow[1], narrow[1])])
    return NUMBER_TYPES.get(bindings.get(type_name, type_name))


def pack_arguments(parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Any]:
    """Turn arguments into NumPy scalars of the exact types that the kernel reads.

    A pointer takes a `DeviceArray` of its dtype, or None for null. A number takes any number that it can
    hold. A struct takes a tuple of its members, and becomes an array of one opaque item: CuPy would spend
    longer describing a record's fields than launching the kernel.
    """
    return [
        np.array([value], dtype).view(_opaque(dtype.itemsize)) if fields else dtype.type(value)
        for (_, dtype, _, fields), value in zip(parameters, _plain_values(parameters, arguments), strict=True)
    ]


def _plain_values(parameters: Sequence[Parameter], arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments as Python numbers, on which NumPy checks for overflow, and tuples of those."""
    if len(arguments) != len(parameters):
        expected = ", ".join(parameter.name for parameter in parameters)
        raise TypeError(f"got {len(arguments)} arguments for ({expected})")
    values: list[Any] = []
    for (name, dtype, points_to, fields), argument in zip(parameters, arguments, strict=True):
        if fields:
            values.append(_plain_values(fields, argument))
        elif points_to is None:
            values.append(operator.index(argument) if dtype.kind in "iu" else float(argument))
        elif argument is None:
            values.append(0)
        elif isinstance(argument, DeviceArray) and argument.dtype == points_to:
            values.append(argument.address)
        else:
            raise TypeError(f"{name} must be a device array of {points_to}")
    return tuple(values)


@cache
def _opaque(nbytes: int) -> np.dtype[Any]:
    return np.dtype((np.void, nbytes))
