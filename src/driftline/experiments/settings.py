"""The settings of Valizadegan and Tan's experiments (section 4.2)."""

from dataclasses import dataclass
from typing import Any

from driftline.retraining.classifier import DeferredClassifier

POLICIES = ("periodic", "deferred", "deferred-bootstrap", "deferred-active")
CHI_SQUARE_THRESHOLD = 60  # for equation 6 as published; the paper specifies no threshold


def build_replay_options(window: int) -> dict[str, Any]:
    """Return `replay` options for a fully labelled first `window`, with later labels delayed to each window's end."""
    return {"window": window, "warmup": window, "delay": "window"}


@dataclass(frozen=True)
class ExperimentConfig:
    """The settings for one stream: `labelled` is a `replay` option, and the others configure `DeferredClassifier`."""

    window: int
    labelled: float
    learning_rate: float
    training_rows: int = 3000  # stated for KDD only
    queue_rows: int = 4000  # stated for the synthetic stream only
    prototypes: int = 30
    max_prototypes: int = 50
    neighbours: int = 5

    def build_model(self, policy: str, **settings: Any) -> DeferredClassifier:
        """Return a classifier with `policy`, this configuration and further `settings`."""
        names = ("window", "learning_rate", "queue_rows", "prototypes", "max_prototypes", "neighbours")
        settings = {name: getattr(self, name) for name in names} | settings
        return DeferredClassifier(policy=policy, training_share=self.training_rows / self.window, **settings)

    def build_paper_model(self, policy: str) -> DeferredClassifier:
        """Return a classifier with `policy` that uses the paper's chi-square statistic."""
        return self.build_model(policy, chi_square_threshold=CHI_SQUARE_THRESHOLD)

    @property
    def replay_options(self) -> dict[str, Any]:
        """The keyword arguments of `replay` and `compare` for this configuration."""
        return {**build_replay_options(self.window), "labelled": self.labelled}


SYNTHETIC = ExperimentConfig(window=7500, labelled=0.2, learning_rate=0.02)
KDD = ExperimentConfig(window=10_000, labelled=0.1, learning_rate=0.1)
