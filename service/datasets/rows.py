"""A page of a dataset's own rows, as JSON."""

from pydantic_core import to_json

from gpu_kernels import InputError
from service.datasets.schemas import RowsQuery
from service.datasets.stored import StoredDataset

_MAX_PAGE_CELLS = 10_000_000


def rows_as_json(dataset: StoredDataset, query: RowsQuery) -> bytes:
    page = slice(min(query.offset, dataset.n_rows), min(query.offset + query.limit, dataset.n_rows))
    names = list(dataset.by_name)[query.column_offset :][: query.column_limit]
    if (page.stop - page.start) * len(names) > _MAX_PAGE_CELLS:
        message = f"A page holds {_MAX_PAGE_CELLS:,} cells at most. Lower `limit` or `column_limit`."
        raise InputError("page_too_large", message)
    features = dict(zip(dataset.feature_names, dataset.storage.feature_rows(page).T, strict=True))
    others = dataset.others()
    columns = [
        features[name].tolist() if name in features else others[name][page].to_pylist() for name in names
    ]
    return to_json({"columns": names, "rows": list(zip(*columns, strict=True))}, inf_nan_mode="null")
