"""A job on the server. Asking for any of its results waits for it to end."""

import inspect
import math
import time
import warnings
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np

from julei import downloads
from julei.base_client import BaseClient
from julei.datasets import Data, Dataset
from julei.downloads import ArrayFormat, FilePath, TableFormat, TreeFormat
from julei.errors import JobError, JuleiError, RowsLeftOutWarning, UnreachableError
from julei.ids import segment
from julei.progress import ProgressBar
from julei.records import Note, Record, as_json
from julei.submission import Submission
from julei.summaries import Summary, describe_progress, summarize_job
from julei.text import printable
from julei.uploads import as_rows

if TYPE_CHECKING:
    import pandas as pd

# A small job ends within the first poll, and so takes one request. A longer one returns to show progress.
_FIRST_POLL_SECONDS = 0.5
_POLL_SECONDS = 25  # Below the usual read timeout of a proxy.
_POLL_SECONDS_WITH_BAR = 0.25
_NOTES_ON_ROWS_LEFT_OUT = ("rows_left_out", "rows_without_class", "undefined_rows")


class Job(Record):
    """A job on the server, from `Client.run`, `Client.submit` or `Client.job`.

    Reading any result waits for the job, and raises `JobError` if it failed or was cancelled.

    Attributes
    ----------
    id : str
        The id on the server.
    info : dict
        The job object (docs/jobs.md), as last received.
    """

    collection = "/v1/jobs"

    def __init__(self, client: BaseClient, info: dict[str, Any], dataset: Dataset | None = None) -> None:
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
        """The dataset that the job uses."""
        self._dataset = self._dataset or Dataset._get(self.client, self.spec["dataset"])
        return self._dataset

    @property
    def state(self) -> str:
        """`queued`, `running`, `succeeded`, `failed` or `cancelled`, as of now."""
        if self._is_unfinished():
            self.info = self.client.request("GET", self._path)
        return str(self.info["state"])

    def wait(self, timeout: float | None = None) -> Self:
        """Wait for the job to finish. Ctrl-C leaves it running.

        Parameters
        ----------
        timeout : float, optional
            In seconds. By default there is no limit.

        Returns
        -------
        Job
            This job.

        Raises
        ------
        JobError
            If the job failed or was cancelled.
        TimeoutError
            If `timeout` passes first. The job keeps running.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with ProgressBar(self.client.progress) as bar:
            while self._is_unfinished():
                is_running = self.info["state"] == "running"
                bar.show(
                    describe_progress(self.info), self.info["progress"]["fraction"] if is_running else None
                )
                self._long_poll(
                    min(_POLL_SECONDS_WITH_BAR if bar.is_on else _POLL_SECONDS, deadline - time.monotonic())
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
        """Cancel the job. This has no effect on a finished job."""
        self.info = self.client.connection.json("POST", f"{self._path}/cancel", is_idempotent=True)

    @property
    def result(self) -> dict[str, Any]:
        """Scalar results and short lists, such as `objective`, `silhouette` and `sizes`."""
        return dict(self.wait().info["result"])

    @property
    def notes(self) -> list[Note]:
        """The job's warnings and automatic choices. Those about the file are in ``dataset.notes``."""
        return list(self.wait().info["notes"])

    @property
    def arrays(self) -> list[str]:
        """The names that `array` takes."""
        return list(self.wait().info["arrays"])

    def array(self, name: str, *, square: bool = False) -> np.ndarray:
        """Download a result array. It is cached, unless `square` is set.

        Parameters
        ----------
        name : str
            One of `arrays`.
        square : bool, default False
            Return condensed ``"distances"`` as a square matrix.

        Returns
        -------
        ndarray
        """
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
        """Cluster centres after preprocessing. `clusters` gives the means in original units."""
        return self.array("centers")

    @property
    def linkage(self) -> np.ndarray:
        """The linkage matrix, in SciPy's format."""
        return self.array("linkage")

    @property
    def predictions(self) -> np.ndarray:
        """Each row's predicted class label, or None for a row that was left out."""
        return self._classes_at(self.array("predictions"))

    def table(self) -> "pd.DataFrame":
        """Return the input rows with a `cluster`, `predicted` or `silhouette` column.

        Returns
        -------
        DataFrame
            If the input was a DataFrame, its index and dtypes are kept.
        """
        from julei import frames

        frame = self._dataset.frame if self._dataset else None
        results = self._result_columns() if frame is not None and not self.spec["transpose"] else {}
        if frame is not None and results and len(frame) == self.dataset.n_rows:
            return frames.with_results(frame, results, self._fetch("rows"))
        return frames.from_parquet(self._download("table.parquet", {}))

    def clusters(self, **options: int) -> list[dict[str, Any]]:
        """Describe each cluster.

        Parameters
        ----------
        **options
            `members` (default 100) and `typical` (default 5) set how many rows are listed.
            `columns` limits the profile to that many columns.

        Returns
        -------
        list of dict
            Each has `cluster`, `size`, `members`, `typical`, `profile` (means in original units) and the
            other fields in docs/results.md.

        Examples
        --------
        >>> [cluster["size"] for cluster in job.clusters()]
        [219, 123]
        """
        return list(self.client.connection.items(self._route("clusters"), **as_json(options)))

    def save(self, path: FilePath, array: str | None = None, **options: object) -> None:
        """Write the table, the tree or an array to a file, atomically.

        Parameters
        ----------
        path : path
            The extension sets the format: .csv, .xlsx or .parquet for the table, .newick for a tree, and
            .npy, .mat, .json or .csv for an array.
        array : str, optional
            Save this one of `arrays`.
        **options
            Query options, such as ``form="square"`` for distances.
        """
        if array:
            name = f"arrays/{segment(array)}.{downloads.extension_of(path, get_args(ArrayFormat))}"
        else:
            extension = downloads.extension_of(path, (*get_args(TableFormat), *get_args(TreeFormat)))
            name = "tree.newick" if extension in get_args(TreeFormat) else f"table.{extension}"
        route = self._route(name)
        with ProgressBar(self.client.progress) as bar:
            write = partial(downloads.into_file, bar=bar, path=path)
            self.client.connection.receive(write, "GET", route, params=as_json(options))

    def predict(self, data: Data, *, probabilities: bool = False, **fields: Any) -> np.ndarray:
        """Assign new rows to this job's clusters or classes.

        Notes are raised as warnings. To keep the prediction as a job, use
        ``client.run(data, "predict", job=job)``.

        Parameters
        ----------
        data : array-like, DataFrame, path or Dataset
            New rows in original units, or new columns if the fit used `transpose`.
            One row may be a Series, a dict or a 1-D array.
        probabilities : bool, default False
            Return a Gaussian mixture's membership probabilities.
        **fields
            Other job fields, such as `missing`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, k)
            Cluster labels, class labels or probabilities.
        """
        fields = {"job": self, "probabilities": probabilities, "scores": False} | fields
        if not self.spec["transpose"]:
            data = as_rows(data, self.spec["columns"] or [])
        job = run_job(self.client, data, "predict", fields)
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
        """Cut this job's tree, without building it again.

        Parameters
        ----------
        k : int or sequence of int, optional
            The number of clusters. With several values, the best silhouette chooses.
        **rule
            Instead of `k`: `height`, or `inconsistency` with an optional `depth`.

        Returns
        -------
        Job
            A new job with `labels`.

        Examples
        --------
        >>> tree = client.run("penguins.csv", "hierarchical", standardize="zscore")
        >>> tree.cut(3).result["n_clusters"]
        3
        """
        return run_job(self.client, self._dataset, "cut", {"job": self, "cut": {"k": k, **rule}})

    def evaluate(self, **fields: Any) -> "Job":
        """Compute validity indices for this job's clusters, without sampling.

        Parameters
        ----------
        **fields
            Such as `indices`, or `class_column` to compare the clusters with known classes.

        Returns
        -------
        Job
            A new job, whose `result` holds the indices.

        Examples
        --------
        >>> score = job.evaluate(class_column="species").result["adjusted_rand"]
        """
        return run_job(self.client, self._dataset, "evaluate", dict(job=self, **fields))

    def _is_unfinished(self) -> bool:
        return self.info["state"] in ("queued", "running")

    def _long_poll(self, seconds: float) -> None:
        """Refresh `info`. The server responds when the job ends, or after `seconds`."""
        seconds, asked = max(0, seconds), time.monotonic()
        try:
            self.info = self.client.request("GET", self._path, headers={"Prefer": f"wait={seconds:.3f}"})
        except UnreachableError as error:
            raise UnreachableError(f"{error} Once it is back, job {self.id} can be fetched.") from None
        if self._is_unfinished():  # A server that is stopping answers at once.
            time.sleep(max(0, asked + min(seconds, _POLL_SECONDS_WITH_BAR) - time.monotonic()))

    def _route(self, name: str) -> str:
        self.wait()
        return super()._route(name)

    def _classes_at(self, codes: np.ndarray) -> np.ndarray:
        classes = self.result["classes"]
        if self._dataset and self._dataset.frame is not None:
            from julei.frames import original_classes

            classes = original_classes(self._dataset.frame, self.spec["class_column"], classes)
        if (codes < 0).any():
            return np.array([*classes, None], object)[np.where(codes < 0, -1, codes)]
        return np.asarray(np.array(classes, object if len(set(map(type, classes))) > 1 else None)[codes])

    def _fetch(self, name: str, **query: object) -> np.ndarray:
        return downloads.as_array(self._download(f"arrays/{segment(name)}.npy", query))

    def _result_columns(self) -> dict[str, np.ndarray]:
        """Fetched afresh, as the user may have edited the arrays that `array` handed out."""
        column_names = {"labels": "cluster", "predictions": "predicted", "silhouette": "silhouette"}
        results = {column: self._fetch(name) for name, column in column_names.items() if name in self.arrays}
        if "predicted" in results:
            results["predicted"] = self._classes_at(results["predicted"])
        return results


def run_job(client: BaseClient, data: "Data | None", algorithm: str, fields: dict[str, Any]) -> Job:
    """Submit a job and wait for it. Ctrl-C cancels it."""
    submission, job = Submission(client, data, algorithm, fields), None
    try:
        job = Job(client, submission.post(_FIRST_POLL_SECONDS), submission.dataset)
        return job.wait()
    except KeyboardInterrupt:
        with suppress(JuleiError), client.connection.without_retries():
            # The server may have the job although no response arrived. Posting again returns it.
            (job or Job(client, submission.post())).cancel()
        raise


def _warn(note: Note, category: type[Warning]) -> None:
    """Attribute the warning to the first stack frame outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(note["message"]), category, stacklevel=level)
