from abc import abstractmethod
from typing import Literal, Self

from pydantic import Field

from gpu_kernels.algorithms.driver import Cost
from gpu_kernels.algorithms.linkage import LinkageOptions, default_linkage, linkage
from gpu_kernels.interface.hierarchy import Linkage
from service.analyses import trees
from service.analyses.about import JOB_ID, About
from service.analyses.base import JobSpec, Outcome, Run
from service.analyses.sources import Sources
from service.analyses.trees import CutRuleSpec
from service.core.problems import Note
from service.preparation.selection import Selection

CITATION = "Müllner, D. (2011). Modern hierarchical, agglomerative clustering algorithms. arXiv:1109.2378."


class AgglomerativeSpec(JobSpec):
    """A tree built by merging. Its subclasses differ in how the cut is asked for."""

    linkage: Linkage | None = Field(
        None, description="The distance between clusters; default: `ward` if Euclidean, otherwise `average`."
    )

    @abstractmethod
    def cut_rule(self) -> CutRuleSpec | None: ...

    @property
    def method(self) -> Linkage:
        return self.linkage or ("average" if self.metric == "minkovdm" else default_linkage(self.distance))

    def complete(self, selection: Selection, sources: Sources) -> Self:
        options = LinkageOptions(self.method, self.distance)
        trees.check_cut(self.cut_rule(), selection)
        return self.model_copy(update={"linkage": options.method})

    def cost(self, selection: Selection, sources: Sources) -> Cost:
        building = LinkageOptions(self.method, self.distance).cost(selection.shape)
        return trees.new_tree_cost(building, self, self.cut_rule(), selection)

    def advice_if_too_large(self) -> str:
        if not LinkageOptions(self.method, self.distance).holds_matrix:
            return "Run kmeans with a few thousand clusters, and build the tree with `centers_of`."
        if self.metric is None:
            return "It holds a copy of every distance. Single linkage needs none, or use fewer `rows`."
        return trees.MATRIX_ADVICE

    def run(self, run: Run) -> Outcome:
        options = LinkageOptions(self.method, run.metric)
        tree = linkage(run.data, options, run.progress)
        outcome = trees.describe_new_tree(self, self.cut_rule(), run, tree)
        if options.assumes_euclidean:
            message = (
                f"{self.method.capitalize()} linkage assumes Euclidean distances, not squared, as SciPy does"
                f"{' and as R does in ward.D2' if self.method == 'ward' else ''}. "
                "For other dissimilarities, average or complete linkage assumes nothing."
            )
            outcome.notes.append(Note(code="assumes_euclidean", message=message))
        return outcome


class HierarchicalSpec(AgglomerativeSpec):
    """Build a tree by joining the two closest clusters until one is left, and cut it if asked."""

    about = About(
        title="Hierarchical",
        purpose="A tree that you can cut anywhere",
        inputs=("table", "distances"),
        outputs=("tree", "labels"),
        sweep=trees.SWEEP,
        citations=(CITATION,),
        rank=20,
        featured=True,
        main_fields=("linkage", "cut"),
        kernel_families=trees.KERNEL_FAMILIES,
        examples={
            "A Ward tree, cut in two": {"cut": {"k": 2}},
            "A tree on a job's centres": {"centers_of": JOB_ID},
        },
    )

    algorithm: Literal["hierarchical"]
    cut: trees.OptionalCut = None

    def cut_rule(self) -> CutRuleSpec | None:
        return self.cut
