"""A page of a dataset's own rows, as JSON."""

from pydantic_core import to_json

from gpu_kernels import InputError
from service.datasets.stored import StoredDataset

_MAX_PAGE_CELLS = 10_000_000


def rows_as_json(dataset: StoredDataset, offset: int, limit: int) -> bytes:
    page = slice(min(offset, dataset.n_rows), min(offset + limit, dataset.n_rows))
    if (page.stop - page.start) * len(dataset.columns) > _MAX_PAGE_CELLS:
        message = f"A page holds {_MAX_PAGE_CELLS:,} cells at most. Lower `limit`."
        raise InputError("page_too_large", message)
    others = dataset.others()
    columns = {name: others[name][page].to_pylist() for name in others.column_names}
    columns |= zip(dataset.feature_names, dataset.features()[page].T.tolist(), strict=True)
    rows = list(zip(*(columns[name] for name in dataset.by_name), strict=True))
    return to_json({"columns": list(dataset.by_name), "rows": rows}, inf_nan_mode="null")
