"""A finished job, as `julei run` and `julei jobs` present it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from julei.cli.output import print_json, print_summary
from julei.cli.saving import OutputFile, save_all
from julei.errors import RequestError
from julei.summaries import MAX_LINES, summarize_job

if TYPE_CHECKING:
    from julei import Job


def report(job: "Job", outputs: Sequence[OutputFile], *, as_json: bool, with_id: bool = True) -> None:
    try:
        print_job(job, as_json=as_json, with_id=with_id)
    except BrokenPipeError:  # The reader of the summary has gone, but the files are still wanted.
        save_all(job, outputs)
        raise
    save_all(job, outputs)


def print_job(job: "Job", *, as_json: bool, with_id: bool = True) -> None:
    dataset, clusters = None, []
    with suppress(RequestError):  # Its dataset may have been deleted, or not be shared.
        dataset = job.dataset.info
        if "labels" in job.info["arrays"] and not as_json:
            query = {"members": 0, "typical": 3, "limit": MAX_LINES}
            clusters = job.client.request("GET", f"{job.collection}/{job.id}/clusters", params=query)["items"]
    if as_json:
        return print_json(job.info | {"dataset_notes": dataset["notes"] if dataset else []})
    summary = summarize_job(job.info, dataset, clusters)
    if not with_id:
        del summary.facts["job"]
    return print_summary(summary)
