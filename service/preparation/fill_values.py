"""Which of the likely fill values, found at upload, are among a job's cells."""

from itertools import chain

import numpy as np

from service.core.problems import Note
from service.datasets.fill_values import notes_on_fill_values
from service.datasets.schemas import Column
from service.datasets.stored import NumericColumns
from service.preparation.cells import Cells


def notes_on_used_fill_values(cells: Cells) -> list[Note]:
    """Rows are read only if the job uses a part of them, and only until each value has been seen."""
    columns = (cells.dataset.by_name[name] for name in cells.source.names)
    flagged = [column for column in columns if "fill_values" in column]
    if cells.rows is None or not flagged:
        return notes_on_fill_values(flagged)
    numbers = NumericColumns(cells.dataset, [column["name"] for column in flagged])
    texts = {text for column in flagged for text in column["fill_values"]}
    is_unseen = {text: np.array([text in column["fill_values"] for column in flagged]) for text in texts}
    for block in chain.from_iterable(cells.chunks()):
        values = numbers.take(cells.rows[block])
        for text, mask in is_unseen.items():
            mask &= ~(values == float(text)).any(axis=0)  # A Python float takes the values' precision.
        if not any(mask.any() for mask in is_unseen.values()):
            break
    used: list[Column] = [
        {**column, "fill_values": [text for text in column["fill_values"] if not is_unseen[text][place]]}
        for place, column in enumerate(flagged)
    ]
    return notes_on_fill_values(used)
