"""What k-means, mixtures and k-medoids share: k or a list of them, and restarts or one given start."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from pydantic import Field

from gpu_kernels import GmmOptions, InputError, KMeansOptions, KMedoidsOptions
from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.common import Array
from service.analyses import labels, sweep
from service.analyses.base import ModelSpec, Outcome, Run
from service.analyses.sources import Sources
from service.analyses.starts import Restarts, StartSpec
from service.preparation.selection import Selection

MAX_SHARDS = 256


class PartitionSpec(ModelSpec):
    """Its subclasses fit one k at a time. `fit` gives the driver's own result, and `report` the job's."""

    criterion: ClassVar[sweep.Criterion] = "silhouette"

    k: sweep.Counts = Field(description="The number of clusters, or a list of numbers to choose the best of.")
    init: str | StartSpec
    n_init: Restarts = None

    def complete(self, selection: Selection, sources: Sources) -> Self:
        ks = sweep.values_of(self.k)
        labels.require_clusterable(ks[-1], selection)
        if isinstance(self.init, str):
            return self.model_copy(update={"n_init": self.n_init or self._default_restarts(selection)})
        if len(ks) > 1:
            message = "A given start fixes the number of clusters. Give one `k`, or leave out `init`."
            raise InputError("invalid_init", message)
        self.options(ks[0], selection)
        return self.model_copy(update={"n_init": 1})

    def check_values(self, values: Array) -> None:
        labels.require_distinct_rows(sweep.values_of(self.k)[0], values)

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        return sweep.cost(self, selection, self.k, lambda k: self.fit_cost(k, selection), self.criterion)

    def run(self, run: Run) -> Outcome:
        return sweep.fit(
            self, run, self.k, lambda k, part: self.report(self.fit(k, part), part), self.criterion
        )

    @abstractmethod
    def options(self, k: int, selection: Selection) -> KMeansOptions | GmmOptions | KMedoidsOptions:
        """Refuses a given start that cannot work. Start rows are placeholders, which `fit` replaces."""

    @abstractmethod
    def fit_cost(self, k: int, selection: Selection) -> Cost: ...

    @abstractmethod
    def fit(self, k: int, run: Run) -> Any: ...

    @abstractmethod
    def report(self, fit: Any, run: Run) -> Outcome:
        """Everything but the silhouette."""

    def _default_restarts(self, selection: Selection) -> int | None:
        shape = selection.n_rows, selection.n_columns
        counts = {self.options(k, selection).n_runs(*shape) for k in sweep.values_of(self.k)}
        return counts.pop() if len(counts) == 1 else None  # Then each k of a sweep takes its own.


class ShardableSpec(PartitionSpec):
    """A fit that needs only sums over the rows, which several workers can each take a part of."""

    shards: int = Field(1, ge=1, le=MAX_SHARDS, description="The number of workers that share the rows.")

    @property
    def n_workers(self) -> int:
        return self.shards

    def complete(self, selection: Selection, sources: Sources) -> Self:
        if self.shards > 1 and selection.unit != "row":
            message = f"`shards` divides rows, and this job clusters {selection.unit}s. Leave it out."
            raise InputError("cannot_shard", message)
        return super().complete(selection, sources)
