"""Seeded synthetic streams, and `join`, which adds concept drift between two of them."""

from driftline.generators.concepts import agrawal, hyperplane, led, prototype_paper, random_tree, rbf, sea, stagger
from driftline.generators.stream import SyntheticStream, join

GENERATORS = (random_tree, sea, agrawal, hyperplane, rbf, led, stagger, prototype_paper)

__all__ = [
    "SyntheticStream", "agrawal", "hyperplane", "join", "led", "prototype_paper", "random_tree", "rbf", "sea",
    "stagger",
]  # fmt: skip
