"""The last step under gower and minkovdm: from numbers and codes to the rows that a backend measures."""

from dataclasses import replace

import numpy as np

from gpu_kernels import InputError, Metric, Progress
from gpu_kernels.common import Array
from gpu_kernels.metrics import MISSING
from gpu_kernels.mixed import GowerEncoding, NoSharedColumnError, VdmEncoding
from service.preparation.columns import cell_name
from service.preparation.recipe import Recipe, Statistics
from service.preparation.selection import Selection


def encode_gower(
    table: Array,
    selection: Selection,
    recipe: Recipe,
    statistics: Statistics,
    against: Array | None,
    progress: Progress,
) -> tuple[Array, Metric]:
    if len(faults := np.argwhere((table >= MISSING) | (table <= -MISSING))):
        cell = cell_name(selection.row_numbers()[faults[0, 0]], selection.columns[faults[0, 1]])
        raise InputError("out_of_range", f"{cell} is past the limit of {MISSING:g}. Rescale the column.")
    kinds = [recipe.kind_of(name) for name in selection.columns]
    encoding = GowerEncoding.fit(table, kinds, recipe.column_weights())
    encoding = replace(encoding, ranges=np.array(statistics.setdefault("ranges", encoding.ranges.tolist())))
    try:
        return encoding.encode(table, against, progress), encoding.metric
    except NoSharedColumnError as error:
        rows = selection.row_numbers()
        if against is None:
            raise NoSharedColumnError(int(rows[error.row]), int(rows[error.other_row])) from None
        raise InputError(
            error.code,
            f"Row {rows[error.row]} of the new data has no column in common with one of the rows that it is "
            "compared to, so they have no Gower distance. Leave it out, or fill in the missing cells.",
        ) from None


def encode_vdm(table: Array, selection: Selection, recipe: Recipe, statistics: Statistics) -> Array:
    if "vdm" not in statistics:
        kinds = [recipe.kind_of(name) for name in selection.columns]
        fitted = VdmEncoding.fit(table, kinds, selection.levels_of(recipe.class_column).codes)
        statistics["vdm"] = {name: array.tolist() for name, array in vars(fitted).items()}
    return VdmEncoding(**{name: np.array(lists) for name, lists in statistics["vdm"].items()}).encode(table)
