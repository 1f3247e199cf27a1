"""One file per algorithm. To add one, write its `JobSpec` and list it in `AnySpec`."""

from typing import Annotated, Any, get_args

from pydantic import Field, TypeAdapter

from service.analyses.base import JobSpec
from service.analyses.clusterdata import ClusterdataSpec
from service.analyses.cut import CutSpec
from service.analyses.dbscan import DbscanSpec
from service.analyses.diana import DianaSpec
from service.analyses.distances import DistancesSpec
from service.analyses.evaluate import EvaluateSpec
from service.analyses.gmm import GmmSpec
from service.analyses.hdbscan import HdbscanSpec
from service.analyses.hierarchical import HierarchicalSpec
from service.analyses.kmeans import KMeansSpec
from service.analyses.kmedoids import KMedoidsSpec
from service.analyses.knn import KnnSpec
from service.analyses.lvq import LvqSpec
from service.analyses.predict import PredictSpec
from service.analyses.svm import SvmSpec

AnySpec = (
    KMeansSpec
    | GmmSpec
    | KMedoidsSpec
    | DbscanSpec
    | HdbscanSpec
    | HierarchicalSpec
    | DianaSpec
    | ClusterdataSpec
    | LvqSpec
    | KnnSpec
    | SvmSpec
    | DistancesSpec
    | EvaluateSpec
    | PredictSpec
    | CutSpec
)

Spec = Annotated[AnySpec, Field(discriminator="algorithm")]
SPECS: dict[str, type[JobSpec]] = {
    get_args(spec.model_fields["algorithm"].annotation)[0]: spec for spec in get_args(AnySpec)
}
_ADAPTER = TypeAdapter[JobSpec](Spec)


def load_spec(stored: dict[str, Any]) -> JobSpec:
    """Read a job's stored spec. A new field needs a default, and a changed one a migration."""
    return _ADAPTER.validate_python(stored)
