"""What datasets and jobs have in common."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, Self, TypedDict, get_args

from julei import downloads
from julei.base_client import BaseClient
from julei.downloads import Figure, FilePath, PlotFormat, PlotKind
from julei.ids import segment
from julei.progress import ProgressBar
from julei.summaries import Summary


class Note(TypedDict):
    code: str
    message: str


class Record:
    collection: ClassVar[str]

    def __init__(self, client: BaseClient, info: dict[str, Any]) -> None:
        self.client = client
        self.info = info
        self.id: str = info["id"]
        self._path = f"{self.collection}/{self.id}"

    @classmethod
    def _get(cls, client: BaseClient, record_id: str) -> Self:
        return cls(client, client.request("GET", f"{cls.collection}/{segment(record_id)}"))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def summary(self) -> Summary:
        """The summary that a notebook displays."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def notes(self) -> list[Note]:
        """What the server detected, skipped or chose, each with a `code` and a `message`."""
        return list(self.info["notes"])

    def plot(
        self,
        kind: PlotKind = "scatter",
        path: FilePath | None = None,
        *,
        image_format: PlotFormat = "png",
        **options: object,
    ) -> Figure:
        """Draw a figure on the server.

        Parameters
        ----------
        kind : str, default "scatter"
            ``"scatter"`` or ``"scatter3d"``. A job may also have ``"silhouette"``, ``"dendrogram"``,
            ``"heatmap"``, ``"sweep"`` and ``"k_distance"``.
        path : path, optional
            Also save the figure here. The extension sets the format.
        image_format : {"png", "svg", "pdf"}, default "png"
            The format if there is no `path`.
        **options
            Such as `width`, `title`, `x`, `y` or `color`. See docs/figures.md.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = job.plot("scatter", "scatter.pdf", x="bill_length_mm", y="body_mass_g")
        """
        extension = downloads.extension_of(path, get_args(PlotFormat)) if path else image_format
        content = self._download(f"plots/{segment(kind)}.{segment(extension)}", options)
        if path:
            with downloads.atomic_write(path) as file:
                file.write(content)
        return Figure(kind, extension, bytes(content))

    def share(self, user: str) -> None:
        """Give another user read access. A job's table includes its whole dataset.

        Parameters
        ----------
        user : str
            The user's name.
        """
        self.client.request("PUT", f"{self._path}/shares/{segment(user)}")

    def unshare(self, user: str) -> None:
        """Remove a user's read access.

        Parameters
        ----------
        user : str
            The user's name.
        """
        self.client.request("DELETE", f"{self._path}/shares/{segment(user)}")

    def shares(self) -> list[str]:
        """List the users who have read access.

        Returns
        -------
        list of str
        """
        return [share["user"] for share in self.client.connection.items(f"{self._path}/shares")]

    def delete(self) -> None:
        """Delete it from the server. Raises `RequestError` while an unfinished job of yours uses it."""
        self.client.request("DELETE", self._path)

    def _route(self, name: str) -> str:
        return f"{self._path}/{name}"

    def _download(self, name: str, query: dict[str, object]) -> bytearray:
        route = self._route(name)
        with ProgressBar(self.client.progress) as bar:
            read = partial(downloads.into_memory, bar=bar)
            return self.client.connection.receive(read, "GET", route, params=as_json(query))


def as_json(value: Any) -> Any:
    """NumPy's and pandas' values, ranges, jobs and datasets, as the API takes them. None is left out."""
    if isinstance(value, Record):
        return value.id
    if isinstance(value, dict):
        return {str(name): as_json(item) for name, item in value.items() if item is not None}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [as_json(item) for item in (sorted(value) if isinstance(value, set | frozenset) else value)]
    return value
