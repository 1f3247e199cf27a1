"""What the specs declare is complete, and agrees with their code and with the manual."""

import pytest

from gpu_kernels import selftest
from scripts.write_reference import PAGE, reference
from service.analyses import SPECS, request_schemas
from service.analyses.base import ModelSpec

every_algorithm = pytest.mark.parametrize("algorithm", SPECS)


def test_the_reference_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run scripts/write_reference.py."


@every_algorithm
def test_every_field_has_a_description(algorithm):
    schema = request_schemas()[algorithm]
    objects = [schema, *schema["$defs"].values()]
    bare = [
        name for each in objects for name, field in each["properties"].items() if "description" not in field
    ]
    assert bare == ["algorithm"]  # It is described once, among the fields of every job.


@every_algorithm
def test_a_declaration_agrees_with_its_spec(algorithm):
    spec = SPECS[algorithm]
    about, fields = spec.about, spec.model_fields
    assert ("model" in about.outputs) == issubclass(spec, ModelSpec)
    assert ("job" in about.inputs) == ("job" in fields)
    assert set(about.main_fields) <= set(fields)
    assert about.sweep is None or about.sweep.field.partition(".")[0] in fields
    assert all(getattr(selftest, family).CHECKS for family in about.kernel_families or ())
    assert about.examples
