"""Naive Bayes for mixed types: a tree whose root never splits."""

import math

from driftline.learners.tree.base import PoolModel
from driftline.learners.tree.layout import BAYES
from driftline.models.classifier import ModelConfig


class NaiveBayes(PoolModel[ModelConfig]):
    """A normal distribution for each class and numeric feature, and Laplace-smoothed counts for categories.

    >>> rows = [{"size": i % 50, "proto": "tcp"} for i in range(2000)]
    >>> labels = ["large" if row["size"] >= 25 else "small" for row in rows]
    >>> round(float((NaiveBayes().test_then_train(rows, labels) == labels).mean()), 2)
    1.0
    """

    model_name, config_type = "naive-bayes", ModelConfig

    def _get_kernel_settings(self) -> dict[str, float]:
        return {"grace": math.inf, "leaves": BAYES}
