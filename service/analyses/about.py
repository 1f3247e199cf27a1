"""What an algorithm declares. The API, the page, the command, the figures and the docs follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# `table` and `distances` are the datasets that it accepts. It learns from a `class_column`, and builds on
# the earlier `job` that its field of that name gives.
Input = Literal["table", "distances", "class_column", "job"]
# A `model` is one that `predict` takes.
Output = Literal["labels", "tree", "classes", "model", "coordinates", "distances", "k_distances", "scores"]

JOB_ID = "JOB_ID"  # In an example, it stands for an earlier job.


@dataclass(frozen=True)
class Sweep:
    field: str  # the one that takes a list of values; a dot leads into an object
    objective: str  # the axis label of `objective` in the sweep's figure


@dataclass(frozen=True, kw_only=True)
class About:
    title: str
    purpose: str  # a few words on when to choose it; the spec's docstring says what it does
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    sweep: Sweep | None = None
    citations: tuple[str, ...] = ()
    rank: int = 1000  # Algorithms are listed by rank, then by name.
    featured: bool = False  # whether the page shows it as a card, and not in the menu
    main_fields: tuple[str, ...] = ()  # the optional fields that the page shows outside "More options"
    keeps_preparation: bool = False  # whether its rows and their preparation are always the earlier job's
    # The modules of `gpu_kernels.selftest` that a GPU must pass first, beside `core`. None is all of them.
    kernel_families: tuple[str, ...] | None = None
    # For the OpenAPI document, by summary: requests less `dataset` and `algorithm`. A test runs them.
    examples: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
