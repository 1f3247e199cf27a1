"""The Python client's entry point."""

from collections.abc import Iterator
from typing import Any, Unpack

from julei.base_client import BaseClient
from julei.datasets import Data, Dataset, upload_dataset
from julei.jobs import Job, run_job
from julei.submission import Submission
from julei.uploads import ReadOptions


class Client(BaseClient):
    """A connection to a Julei server. It can be used as a context manager.

    Parameters
    ----------
    url : str, optional
        The server's address. Defaults to ``JULEI_URL``, then to the last ``julei login``.
    token : str, optional
        Defaults to ``JULEI_TOKEN``, then to the login saved for that server.
    progress : bool, optional
        Whether to show progress bars. By default they appear in terminals and notebooks.
    retry_seconds : float, default 120
        How long to retry a server that has stopped responding.

    Raises
    ------
    ConfigurationError
        If no server or no token is configured.

    Examples
    --------
    >>> import julei
    >>> client = julei.Client()
    >>> job = client.run("penguins.csv", "kmeans", k=range(2, 7), standardize="zscore")
    >>> job.result["k"]
    2
    """

    def __repr__(self) -> str:
        return f"<Client of {self.connection.url}>"

    def run(self, data: "Data | None", algorithm: str, **fields: Any) -> Job:
        """Run a job and wait for it. Ctrl-C cancels the job.

        Parameters
        ----------
        data : array-like, DataFrame, path, Dataset or None
            Anything that `upload` takes. None uses the dataset of the job named in `fields`.
        algorithm : str
            Such as ``"kmeans"``, ``"gmm"``, ``"hdbscan"`` or ``"hierarchical"``.
        **fields
            The job's fields (docs/jobs.md, docs/algorithm-fields.md), and the options of `upload`.

        Returns
        -------
        Job
            The job, which has succeeded.

        Raises
        ------
        RequestError
            If the server rejects the data or the fields.
        JobError
            If the job fails or is cancelled.
        """
        return run_job(self, data, algorithm, fields)

    def submit(self, data: "Data | None", algorithm: str, **fields: Any) -> Job:
        """Queue a job and return without waiting for it.

        Parameters
        ----------
        data, algorithm, **fields
            As for `run`.

        Returns
        -------
        Job
            The job. Any process can fetch it later with ``client.job(job.id)``.
        """
        submission = Submission(self, data, algorithm, fields)
        return Job(self, submission.post(), submission.dataset)

    def upload(self, data: Data, **options: Unpack[ReadOptions]) -> Dataset:
        """Upload data, unless you have already uploaded the same data with the same options.

        Parameters
        ----------
        data : array-like of shape (n_rows, n_columns), DataFrame, path, Dataset or dataset id
            Arrow and Polars tables and dicts of columns are converted to a DataFrame.
        **options
            Override what the server detects: `filename`, `sheet`, `variable`, `header_row`, `delimiter`,
            `decimal`, `encoding`, `name_column`, `na_values` and `kind`. See docs/datasets.md.

        Returns
        -------
        Dataset
            The new or existing dataset.
        """
        return upload_dataset(self, data, options)

    def job(self, job_id: str) -> Job:
        """Fetch a job, without waiting for it to finish.

        Parameters
        ----------
        job_id : str
            The id of a job that you own or that is shared with you.

        Returns
        -------
        Job
        """
        return Job._get(self, job_id)

    def dataset(self, dataset_id: str) -> Dataset:
        """Fetch a dataset's description.

        Parameters
        ----------
        dataset_id : str
            The id of a dataset that you own or that is shared with you.

        Returns
        -------
        Dataset
        """
        return Dataset._get(self, dataset_id)

    def jobs(self, *, shared: bool = False) -> Iterator[Job]:
        """List your jobs, newest first.

        Parameters
        ----------
        shared : bool, default False
            List the jobs shared with you instead.

        Returns
        -------
        iterator of Job
        """
        return (Job(self, info) for info in self.connection.items(Job.collection, shared=shared))

    def datasets(self, *, shared: bool = False) -> Iterator[Dataset]:
        """List your datasets, newest first.

        Parameters
        ----------
        shared : bool, default False
            List the datasets shared with you instead.

        Returns
        -------
        iterator of Dataset
        """
        return (Dataset(self, info) for info in self.connection.items(Dataset.collection, shared=shared))
