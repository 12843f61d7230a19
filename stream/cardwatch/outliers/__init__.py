"""Outlier methods on plain arrays. Higher scores are stranger.

The names load on first use: the engine needs only `kernels`, and must not wait for scikit-learn or river.
"""

from importlib import import_module
from typing import Any

METHODS = {
    "knn": "KNN",
    "lof": "LOF",
    "db": "DB",
    "nested-loop": "NestedLoop",
    "cells": "Cells",
    "histogram": "Histogram",
    "exceptions": "SequentialExceptions",
    "clusters": "Clusters",
    "hierarchy": "Hierarchy",
    "angles": "Angles",
    "normal-only": "NormalOnly",
    "outliers-only": "OutliersOnly",
    "categorical": "Categorical",
    "autoencoder": "Autoencoder",
}
"""The batch estimators, by the name of the method, which is also that of its module."""

_MODULES = {
    **{estimator: method.replace("-", "_") for method, estimator in METHODS.items()},
    "count_outliers": "db",
    "Preparer": "preparer",
    "WindowKNN": "streaming.window",
    "WindowDB": "streaming.window",
    "WindowLOF": "streaming.window",
    "WindowHistogram": "streaming.histogram",
    "Rarity": "streaming.rarity",
    "Velocity": "streaming.velocity",
}
__all__ = ["METHODS", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
