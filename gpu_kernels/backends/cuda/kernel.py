"""Declare the kernels of a .cu file, in the launcher beside it.

    _SOURCE = Source(__file__, "scale.cu")
    _THREADS = _SOURCE.constant("THREADS")
    _SCALE = _SOURCE.kernel("scale", product(ROW_DTYPES, [4, 8]))  # template <typename T, int WIDTH>

    gpu.launch(_SCALE[rows.dtype, 4], n_blocks, _THREADS, rows, len(rows), 0.5)

Only declared variants can be launched. The tests find every declaration by importing the package's
modules, compile each variant for every architecture, and fail if one of them is never launched.
"""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpu_kernels.backends.cuda.signature import NUMBER_TYPES, Parameter, parse_parameters

PACKAGE_DIR = Path(__file__).parent
ROW_DTYPES = (np.float16, np.float32, np.float64)
COMPILE_OPTIONS = ("--std=c++17",)

_INCLUDE = re.compile(r'^#include "(.+)".*$', re.MULTILINE)
_declared: list["Kernel"] = []


class Source:
    """The .cu file `name`, in the folder of the module file `beside`."""

    def __init__(self, beside: str | Path, name: str) -> None:
        self.path = Path(beside).parent / name

    @cached_property
    def code(self) -> str:
        """The text with each `#include "..."` pasted in once, since CuPy's cache ignores headers.

        A header is sought beside the file that names it, then in the package's folder. It needs no guard.
        """
        # CuPy writes the source out in the locale's encoding, which may lack the comments' symbols.
        return _paste_includes(self.path, set()).encode("ascii", "replace").decode()

    def constant(self, name: str) -> int:
        """The value of `constexpr int name = <digits>;`, so that host and kernel share one definition."""
        values = re.findall(rf"constexpr int {name} = (\d+);", self.code)
        if len(values) != 1:
            raise ValueError(f"{self.path.name} gives {name} {len(values)} literal values")
        return int(values[0])

    def kernel(self, name: str, variants: Iterable[Any] = ((),)) -> "Kernel":
        """Declare a `__global__` function. A variant is its template arguments: dtypes, ints and bools."""
        kernel = Kernel(self, name, variants)
        if self.path.is_relative_to(PACKAGE_DIR):
            _declared.append(kernel)
        return kernel


class Variant:
    """One instantiation of a kernel: the unit that is compiled, on first use, and launched."""

    def __init__(self, source: Source, name: str, template_arguments: tuple[str, ...]) -> None:
        self.source, self.name, self.template_arguments = source, name, template_arguments
        self.expression = f"{name}<{', '.join(template_arguments)}>" if template_arguments else name

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return parse_parameters(self.source.code, self.name, self.template_arguments)

    def __repr__(self) -> str:
        return f"{self.source.path.name}:{self.expression}"


class Kernel:
    """A kernel's variants. Index it by template arguments; one that has none is launched as it is."""

    def __init__(self, source: Source, name: str, variants: Iterable[Any]) -> None:
        self.name = name
        self.variants = {key: Variant(source, name, key) for key in map(_spell_all, variants)}

    def __getitem__(self, template_arguments: Any) -> Variant:
        key = _spell_all(template_arguments)
        if key not in self.variants:
            raise KeyError(f"{self.name}<{', '.join(key)}> is not declared")
        return self.variants[key]


def declared_variants() -> list[Variant]:
    """Every variant of every kernel in the package."""
    for module in pkgutil.walk_packages([str(PACKAGE_DIR)], f"{__package__}."):
        importlib.import_module(module.name)
    return sorted((variant for kernel in _declared for variant in kernel.variants.values()), key=repr)


_TYPE_NAMES = {dtype: name for name, dtype in reversed(NUMBER_TYPES.items())}


def _spell_all(arguments: Any) -> tuple[str, ...]:
    return tuple(map(_spell, arguments if isinstance(arguments, tuple) else (arguments,)))


def _spell(argument: Any) -> str:
    if isinstance(argument, bool | np.bool_):
        return "true" if argument else "false"
    if isinstance(argument, int | np.integer):
        return str(int(argument))
    return _TYPE_NAMES[np.dtype(argument)]


def _paste_includes(path: Path, pasted: set[Path]) -> str:
    if path.resolve() in pasted:
        return ""
    pasted.add(path.resolve())
    text = path.read_text(encoding="utf-8")

    def paste(include: re.Match[str]) -> str:
        beside = path.parent / include[1]
        header = _paste_includes(beside if beside.exists() else PACKAGE_DIR / include[1], pasted)
        next_line = text.count("\n", 0, include.end()) + 2
        return f'{header}\n#line {next_line} "{path.name}"'

    return f'#line 1 "{path.name}"\n{_INCLUDE.sub(paste, text)}'
