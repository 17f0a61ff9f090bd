"""The Hoeffding tree and VFDT: Domingos and Hulten, "Mining High-Speed Data Streams" (2000)."""

from typing import Annotated, Self

from driftline.config import describe_setting
from driftline.learners.tree.base import TreeConfig, TreeModel


class HoeffdingTreeConfig(TreeConfig, frozen=True, kw_only=True):
    """The settings of a `HoeffdingTree`."""

    drop_poor: Annotated[bool, describe_setting("Drop features that trail the best by over the bound.")] = False


class HoeffdingTree(TreeModel[HoeffdingTreeConfig]):
    """A decision tree that splits a leaf once the Hoeffding bound shows which feature is best.

    >>> rows = [{"size": i % 50, "proto": "tcp"} for i in range(2000)]
    >>> labels = ["large" if row["size"] >= 25 else "small" for row in rows]
    >>> round(float((HoeffdingTree().test_then_train(rows, labels) == labels).mean()), 2)
    0.99
    """

    model_name, config_type = "hoeffding-tree", HoeffdingTreeConfig

    @classmethod
    def vfdt(cls, **settings: object) -> Self:
        """Return the paper's VFDT, with majority leaves and `drop_poor`, unless `settings` override them."""
        return cls(**{"leaves": "majority", "drop_poor": True, **settings})

    @property
    def name(self) -> str:
        """The name under which `--model` selects it: "vfdt" if it has the settings of `vfdt`."""
        return "vfdt" if self.config.leaves == "majority" and self.config.drop_poor else self.model_name
