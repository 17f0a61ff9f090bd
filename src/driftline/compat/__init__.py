"""Driftline models as River and scikit-learn classifiers. Each library is imported only when its adapter is used."""

from importlib.util import find_spec

lazy from driftline.compat.for_river import RiverClassifier
lazy from driftline.compat.for_sklearn import SklearnClassifier

__all__ = ["RiverClassifier", "SklearnClassifier"]


def __dir__() -> list[str]:
    return __all__ if find_spec("river") else ["SklearnClassifier"]  # `help` would otherwise import River
