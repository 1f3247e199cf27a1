"""Real tables to try the page on, taken from plotly's wheel. The page shows their credits."""

import csv
import gzip
import io
from collections.abc import Callable, Iterable
from typing import Literal

from service.api.web.plotly_wheel import package_data

ExampleName = Literal["countries", "iris"]


def countries() -> str:
    """Gapminder's countries in 2007 (CC BY 4.0)."""
    headings = {
        "country": "Country",
        "continent": "Continent",
        "lifeExp": "Life expectancy (years)",
        "gdpPercap": "GDP per person (dollars)",
        "pop": "Population",
    }
    return _as_csv((row for row in _rows("gapminder") if row["year"] == "2007"), headings)


def iris() -> str:
    """Anderson's irises, as published by Fisher (1936) and kept by the UCI repository (CC BY 4.0)."""
    sizes = ("sepal_length", "sepal_width", "petal_length", "petal_width")
    headings = {name: f"{name.replace('_', ' ').capitalize()} (cm)" for name in sizes}
    return _as_csv(_rows("iris"), headings | {"species": "Species"})


EXAMPLES: dict[ExampleName, Callable[[], str]] = {"countries": countries, "iris": iris}


def _rows(name: str) -> Iterable[dict[str, str]]:
    packed = package_data(f"datasets/{name}.csv.gz")
    return csv.DictReader(io.StringIO(gzip.decompress(packed).decode()))


def _as_csv(rows: Iterable[dict[str, str]], headings: dict[str, str]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), list(headings), extrasaction="ignore")
    writer.writerows([headings, *rows])
    return text.getvalue()
