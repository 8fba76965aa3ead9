"""What building and fitting can be told."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting

#: Where the paper cuts its modes.
PUBLISHED_VARIANCE_PERCENT = 98.5


@dataclass(frozen=True, kw_only=True)
class _ShapeSettings(JobSettings):
    label: int | None = setting(None, "The label to take from a label map that holds several.", low=1)


@dataclass(frozen=True, kw_only=True)
class BuildSettings(_ShapeSettings):
    vertices: int = setting(
        5000,
        "The model's vertex count. A template that has fewer keeps its own.",
        low=100,
        high=100_000,
        advanced=False,
    )
    levels: int = setting(
        3, "Lattices of the free-form deformation, each twice as fine as the one before.", low=1, high=5
    )


@dataclass(frozen=True, kw_only=True)
class FitSettings(_ShapeSettings):
    mu: float = setting(
        0.5,
        "The weight of the points against that of a likely shape. Lower it for noisy points; 1 heeds the points alone.",
        label="Trust in the points",
        low=0,
        high=1,
        advanced=False,
    )
    variance: float = setting(
        PUBLISHED_VARIANCE_PERCENT,
        "Use the leading modes that hold this share of the model's variance.",
        unit="%",
        low=1,
        high=100,
        advanced=False,
    )
    threshold: float = setting(
        0.0, "Stop at this RMS distance between the points and their matches, if it is reached.", unit="mm", low=0
    )
    iterations: int = setting(100, "The most rounds of matching, posing and solving.", low=1, high=10_000)
