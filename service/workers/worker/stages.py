"""The stages of the self-test that a GPU must have passed before it runs a job."""

from gpu_kernels import selftest
from service.preparation.recipe import MIXED_METRICS
from service.workers.common.messages import Plan


def stages_for(plan: Plan) -> set[str]:
    spec, parent = plan.spec, plan.sources.parent
    own = (parent.spec if parent and spec.places_new_rows else spec).about.kernel_families
    if own is None:
        return set(selftest.STAGES)
    families = ["core", *own]  # Every job's scores use the core.
    if spec.metric in (None, *MIXED_METRICS):
        families.append("mixed")
    return {stage for family in families for stage in getattr(selftest, family).CHECKS}
