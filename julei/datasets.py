"""A dataset on the server."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from julei.base_client import BaseClient
from julei.downloads import FilePath
from julei.ids import is_dataset_id
from julei.progress import ProgressBar
from julei.records import Record
from julei.summaries import Summary, summarize_dataset
from julei.uploads import prepare_upload

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

Data: TypeAlias = "ArrayLike | pd.DataFrame | Mapping[str, ArrayLike] | FilePath | Dataset"


class Dataset(Record):
    """A table or a distance matrix on the server, from `Client.upload` or `Client.dataset`.

    Attributes
    ----------
    id : str
        The id on the server.
    info : dict
        The server's full description.
    frame : DataFrame or None
        The source DataFrame, if this object came from uploading one.
    """

    collection = "/v1/datasets"
    frame: "pd.DataFrame | None" = None

    def __repr__(self) -> str:
        return f"<Dataset {self.id}: {self.name!r}, {self.n_rows:,} rows>"

    def summary(self) -> Summary:
        return summarize_dataset(self.info)

    @property
    def name(self) -> str:
        """The dataset's name, by default that of the uploaded file."""
        return str(self.info["name"])

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.info["n_rows"])

    @property
    def columns(self) -> list[dict[str, Any]]:
        """Each column's `name`, `type`, `role` and `missing` count."""
        return list(self.info["columns"])

    def head(self, n: int = 5) -> "pd.DataFrame":
        """Fetch the first rows, as the server parsed them.

        Parameters
        ----------
        n : int, default 5
            The number of rows.

        Returns
        -------
        DataFrame
        """
        import pandas as pd

        page = self.client.request("GET", self._route("rows"), params={"limit": n})
        return pd.DataFrame(page["rows"], columns=page["columns"])


def upload_dataset(client: BaseClient, data: Data, options: Mapping[str, object]) -> Dataset:
    if isinstance(data, str) and is_dataset_id(data):
        data = Dataset._get(client, data)
    if isinstance(data, Dataset):
        if options:
            raise ValueError(
                f"`{next(iter(options))}` is for reading a file, and this dataset is already read."
            )
        return data
    upload = prepare_upload(data, options)
    with ProgressBar(client.progress) as bar:
        dataset = Dataset(client, upload.send(client.connection, bar))
    dataset.frame = upload.frame
    return dataset
