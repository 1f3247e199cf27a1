"""The stages of the self-test that a GPU must have passed before it runs a job."""

from gpu_kernels.selftest import STAGES, core, hierarchy, medoids, mixed, neighbors, svm, validity
from service.preparation.recipe import MIXED_METRICS
from service.workers.common.messages import Plan

_TREES = hierarchy.CHECKS | neighbors.CHECKS  # Single linkage is a search for neighbours.
# Beside the core, which every job's scores use. An algorithm that is not here waits for every stage.
_OWN_STAGES = {
    "kmeans": {},
    "gmm": {},
    "distances": {},
    "cut": {},
    "kmedoids": medoids.CHECKS,
    "evaluate": validity.CHECKS,
    **dict.fromkeys(("dbscan", "hdbscan", "knn"), neighbors.CHECKS),
    **dict.fromkeys(("hierarchical", "clusterdata", "diana"), _TREES),
    **dict.fromkeys(("svm", "lvq"), svm.CHECKS),
}


def stages_for(plan: Plan) -> set[str]:
    spec, parent = plan.spec, plan.sources.parent
    algorithm = parent.spec.algorithm if parent and spec.places_new_rows else spec.algorithm
    folds = mixed.CHECKS if spec.metric in (None, *MIXED_METRICS) else {}
    return {*core.CHECKS, *_OWN_STAGES.get(algorithm, STAGES), *folds}
