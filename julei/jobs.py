"""A job on the server. Asking for any of its results waits for it to end."""

import inspect
import math
import time
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np

from julei import downloads
from julei.datasets import Dataset
from julei.downloads import ArrayFormat, FilePath, TableFormat, TreeFormat
from julei.errors import JobError, RowsLeftOutWarning, UnreachableError
from julei.ids import segment
from julei.progress import ProgressBar
from julei.records import Note, Record, as_json
from julei.summaries import Summary, describe_progress, summarize_job
from julei.text import plain
from julei.uploads import as_rows

if TYPE_CHECKING:
    import pandas as pd

    from julei.client import Client, Data

_HOLD_SECONDS = 25  # Within the time that proxies allow a silent answer.
_HOLD_SECONDS_WITH_BAR = 0.25
_NOTES_ON_ROWS_LEFT_OUT = ("rows_left_out", "rows_without_class", "undefined_rows")


class Job(Record):
    collection = "/v1/jobs"

    def __init__(self, client: "Client", info: dict[str, Any], dataset: Dataset | None = None) -> None:
        super().__init__(client, info)
        self._dataset = dataset
        self._arrays: dict[str, np.ndarray] = {}
        self._has_warned = False

    def __repr__(self) -> str:
        n_clusters = (self.info["result"] or {}).get("n_clusters")
        found = "" if n_clusters is None else f", {n_clusters:,} clusters"
        return f"<Job {self.id}: {self.spec['algorithm']}, {self.info['state']}{found}>"

    def summary(self) -> Summary:
        return summarize_job(self.info, self._dataset.info if self._dataset else None)

    @property
    def spec(self) -> dict[str, Any]:
        """The request, with every default filled in."""
        return dict(self.info["spec"])

    @property
    def dataset(self) -> Dataset:
        self._dataset = self._dataset or self.client.dataset(self.spec["dataset"])
        return self._dataset

    @property
    def state(self) -> str:
        """`queued`, `running`, `succeeded`, `failed` or `cancelled`, as of now."""
        if self._is_unfinished():
            self.info = self.client.request("GET", self._path)
        return str(self.info["state"])

    def wait(self, timeout: float | None = None) -> Self:
        """Raises `JobError` unless the job succeeds. A `TimeoutError` or Ctrl-C leaves it running."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with ProgressBar(self.client.progress) as bar:
            while self._is_unfinished():
                is_running = self.info["state"] == "running"
                bar.show(
                    describe_progress(self.info), self.info["progress"]["fraction"] if is_running else None
                )
                self._hold(
                    min(_HOLD_SECONDS_WITH_BAR if bar.is_on else _HOLD_SECONDS, deadline - time.monotonic())
                )
                if self._is_unfinished() and time.monotonic() >= deadline:
                    raise TimeoutError(f"Job {self.id} is still {self.info['state']} after {timeout:g} s.")
        if self.info["state"] != "succeeded":
            problem = self.info["error"] or {"detail": "The job was cancelled.", "code": "cancelled"}
            raise JobError(problem["detail"], problem["code"], problem.get("status", 0), self.id)
        if not self._has_warned:
            self._has_warned = True
            for note in self.info["notes"]:
                if note["code"] in _NOTES_ON_ROWS_LEFT_OUT:
                    _warn(note, RowsLeftOutWarning)
        return self

    def cancel(self) -> None:
        """Stop it. One that has already ended stays as it is."""
        self.info = self.client.connection.json("POST", f"{self._path}/cancel", is_repeatable=True)

    @property
    def result(self) -> dict[str, Any]:
        """The figures, such as `sizes`, `silhouette` and `objective`."""
        return dict(self.wait().info["result"])

    @property
    def notes(self) -> list[Note]:
        """All that was decided for you, about the job. `dataset.notes` has the reader's."""
        return list(self.wait().info["notes"])

    @property
    def arrays(self) -> list[str]:
        """The names that `array` takes."""
        return list(self.wait().info["arrays"])

    def array(self, name: str, *, square: bool = False) -> np.ndarray:
        """`square` gives condensed `distances` as the full matrix."""
        if square:
            return self._fetch(name, form="square")
        if name not in self._arrays:
            self._arrays[name] = self._fetch(name)
        return self._arrays[name]

    @property
    def labels(self) -> np.ndarray:
        """Each row's cluster: -1 for noise, and -2 for a row that was left out."""
        return self.array("labels")

    @property
    def centers(self) -> np.ndarray:
        """In the space that was clustered. `clusters()` has the means in original units."""
        return self.array("centers")

    @property
    def linkage(self) -> np.ndarray:
        """A tree, as SciPy's Z."""
        return self.array("linkage")

    @property
    def predictions(self) -> np.ndarray:
        """Each row's class itself, or None for a row that was left out."""
        return self._classes_at(self.array("predictions"))

    def table(self) -> "pd.DataFrame":
        """Your rows, with `cluster`, `predicted` or `silhouette`. A DataFrame keeps its index and dtypes."""
        from julei import frames

        frame = self._dataset.frame if self._dataset else None
        answers = self._answers() if frame is not None and not self.spec["transpose"] else {}
        if frame is not None and answers and len(frame) == self.dataset.n_rows:
            return frames.with_answers(frame, answers, self._fetch("rows"))
        return frames.from_parquet(self._download("table.parquet", {}))

    def clusters(self, **options: int) -> list[dict[str, Any]]:
        """Each cluster's members and profile. `members` and `typical` set how many rows are named."""
        return list(self.client.connection.items(self._route("clusters"), **as_json(options)))

    def save(self, path: FilePath, array: str | None = None, **options: object) -> None:
        """Write the table (csv, xlsx, parquet), the tree (newick), or an `array` (npy, mat, json, csv)."""
        if array:
            name = f"arrays/{segment(array)}.{downloads.extension_of(path, get_args(ArrayFormat))}"
        else:
            extension = downloads.extension_of(path, (*get_args(TableFormat), *get_args(TreeFormat)))
            name = "tree.newick" if extension in get_args(TreeFormat) else f"table.{extension}"
        route = self._route(name)
        with ProgressBar(self.client.progress) as bar:
            write = partial(downloads.into_file, bar=bar, path=path)
            self.client.connection.receive(write, "GET", route, params=as_json(options))

    def predict(self, data: "Data", *, probabilities: bool = False, **fields: Any) -> np.ndarray:
        """New rows' clusters, a classifier's classes, or a mixture's `probabilities`. Notes become warnings.

        One row may be a Series, a dict or a flat array. A fit with `transpose` places new columns.
        For the whole job, use `client.run(data, "predict", job=job)`.
        """
        fields = {"job": self, "probabilities": probabilities, "scores": False} | fields
        if not self.spec["transpose"]:
            data = as_rows(data, self.spec["columns"] or [])
        job = self.client.run(data, "predict", **fields)
        for note in job.notes:
            if note["code"] not in _NOTES_ON_ROWS_LEFT_OUT:  # Waiting has warned of those.
                _warn(note, UserWarning)
        try:
            if probabilities:
                return job.array("probabilities")
            return self._classes_at(job.array("predictions")) if "predictions" in job.arrays else job.labels
        finally:
            job.delete()

    def cut(self, k: Any = None, **rule: float) -> "Job":
        """Cut this tree again: into `k` clusters, or by `height`, or by `inconsistency` and `depth`."""
        return self.client.run(self._dataset, "cut", job=self, cut={"k": k, **rule})

    def evaluate(self, **fields: Any) -> "Job":
        """Score these clusters exactly: alone, and against a `class_column` if you name one."""
        return self.client.run(self._dataset, "evaluate", job=self, **fields)

    def _is_unfinished(self) -> bool:
        return self.info["state"] in ("queued", "running")

    def _hold(self, seconds: float) -> None:
        """Ask for the job, to be answered when it ends or the time is up."""
        seconds, asked = max(0, seconds), time.monotonic()
        try:
            self.info = self.client.request("GET", self._path, headers={"Prefer": f"wait={seconds:.3f}"})
        except UnreachableError as error:
            raise UnreachableError(f"{error} Once it is back, job {self.id} can be fetched.") from None
        if self._is_unfinished():  # A server that is stopping answers at once.
            time.sleep(max(0, asked + min(seconds, _HOLD_SECONDS_WITH_BAR) - time.monotonic()))

    def _route(self, name: str) -> str:
        self.wait()
        return super()._route(name)

    def _classes_at(self, places: np.ndarray) -> np.ndarray:
        classes = self.result["classes"]
        if self._dataset and self._dataset.frame is not None:
            from julei.frames import own_classes

            classes = own_classes(self._dataset.frame, self.spec["class_column"], classes)
        if (places < 0).any():
            return np.array([*classes, None], object)[np.where(places < 0, -1, places)]
        return np.asarray(np.array(classes, object if len(set(map(type, classes))) > 1 else None)[places])

    def _fetch(self, name: str, **query: object) -> np.ndarray:
        return downloads.as_array(self._download(f"arrays/{segment(name)}.npy", query))

    def _answers(self) -> dict[str, np.ndarray]:
        """Fetched afresh, as the user may have edited the arrays that `array` handed out."""
        headings = {"labels": "cluster", "predictions": "predicted", "silhouette": "silhouette"}
        answers = {heading: self._fetch(name) for name, heading in headings.items() if name in self.arrays}
        if "predicted" in answers:
            answers["predicted"] = self._classes_at(answers["predicted"])
        return answers


def _warn(note: Note, category: type[Warning]) -> None:
    """At the user's own line, however many of this package's calls lie between."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(plain(note["message"]), category, stacklevel=level)
