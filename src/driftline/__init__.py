"""Driftline keeps a classifier right on a drifting data stream, with few labels and few rebuilds.

Every name is imported on first use, so that `driftline --help` does not wait for Numba.
"""

from driftline.errors import DriftlineError, describe_unknown_name
from driftline.version import __version__ as __version__
lazy from driftline import compat, generators, summaries
lazy from driftline.backtest.compare import compare
lazy from driftline.backtest.replay import replay
lazy from driftline.checkpoint import load, save
lazy from driftline.detectors import ADWIN, DDM, PageHinkley
lazy from driftline.io import read
lazy from driftline.learners.adaptive import AdaptiveTree
lazy from driftline.learners.baselines import Majority, NoChange
lazy from driftline.learners.bayes import NaiveBayes
lazy from driftline.learners.cvfdt import CVFDT
lazy from driftline.learners.efdt import EFDT
lazy from driftline.learners.forest import AdaptiveForest
lazy from driftline.learners.hoeffding import HoeffdingTree
lazy from driftline.monitor import Monitor
lazy from driftline.profiling import profile
lazy from driftline.retraining.classifier import DeferredClassifier

__all__ = [
    "ADWIN", "CVFDT", "DDM", "EFDT", "AdaptiveForest", "AdaptiveTree", "DeferredClassifier", "DriftlineError",
    "HoeffdingTree", "Majority", "Monitor", "NaiveBayes", "NoChange", "PageHinkley", "compare", "compat",
    "generators", "load", "profile", "read", "replay", "save", "summaries",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    raise AttributeError(describe_unknown_name("attribute of driftline", name, __all__))
