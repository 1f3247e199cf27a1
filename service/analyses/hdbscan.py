from typing import Literal, Self

from pydantic import Field

from gpu_kernels import Metric
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.hdbscan import HdbscanOptions, hdbscan
from service.analyses import labels
from service.analyses.about import About
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.reporting_cost import then_reporting
from service.analyses.sources import Sources
from service.analyses.starts import Count
from service.core.problems import Note
from service.preparation.selection import Selection


class HdbscanSpec(JobSpec):
    """Find dense regions of differing density, with no radius to choose, and label the rest as noise."""

    about = About(
        title="HDBSCAN",
        purpose="Any shape, with noise",
        inputs=("table", "distances"),
        outputs=("labels",),
        citations=(
            "Campello, R. J. G. B., Moulavi, D. and Sander, J. (2013). Density-based clustering based on "
            "hierarchical density estimates. Proc. PAKDD, 160-172.",
        ),
        rank=50,
        featured=True,
        main_fields=("min_cluster_size",),
        kernel_families=("neighbors",),
        examples={"HDBSCAN": {"min_cluster_size": 3}},
    )

    algorithm: Literal["hdbscan"]
    min_cluster_size: int = Field(5, ge=2, lt=2**31, description="The fewest rows that make a cluster.")
    min_samples: Count | None = Field(
        None, description="The rows that set a row's density, itself included; default: min_cluster_size."
    )

    def complete(self, selection: Selection, sources: Sources) -> Self:
        options = self._options(self.distance)
        options.check_rows(selection.n_rows)
        return self.model_copy(update={"min_samples": options.n_neighbors})

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        fit = self._options(self.distance).cost(selection.shape)
        return then_reporting(fit, labels.labels_cost(self, selection), self, selection)

    def run(self, run: Run) -> Outcome:
        fit = hdbscan(run.data, self._options(run.metric), run.progress)
        outcome = labels.labelled_by_size(run, fit.labels, fit.sizes)
        labels.add_noise(outcome)
        if not len(fit.sizes):
            message = (
                f"Every row is noise: the rows never split into two groups of {self.min_cluster_size}. "
                "They may be one cluster, or need a lower min_cluster_size."
            )
            outcome.notes.append(Note(code="all_noise", message=message))
        outcome.notes += labels.notes_on_dominance(self, run)
        labels.add_silhouette(outcome, self, run)
        return outcome

    def _options(self, metric: Metric) -> HdbscanOptions:
        return HdbscanOptions(self.min_cluster_size, self.min_samples, metric)
