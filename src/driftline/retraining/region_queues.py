"""Each region's labelled and unlabelled rows in the current window, under one limit (the paper's equation 1)."""

from typing import Self

import numpy as np

from driftline.arrays import FloatArray, IntArray
from driftline.data.row_batch import RowBatch
from driftline.data.row_metadata import METADATA_COLUMN_TYPES, RowMetadata
from driftline.data.row_store import RowStore, RowStoreState
from driftline.data.schema import Schema
from driftline.kernels.numerics import draw_uniforms
from driftline.state import State
from driftline.summaries.sampling import rank_within_groups, select_lowest

REGION_COLUMN_TYPES = {"row_number": "i8", "region": "i8"}
_PRIORITY_STREAM = 2  # of the random hash


def draw_priorities(seed: int, row_numbers: IntArray) -> FloatArray:
    """Return a random priority for each of `row_numbers` that depends only on it and on `seed`."""
    return draw_uniforms(seed, _PRIORITY_STREAM, row_numbers)


class RegionQueuesState(State):
    """The stored form of `RegionQueues`."""

    labelled: RowStoreState
    unlabelled: RowStoreState


class RegionQueues:
    """The queues of all regions, as two tables in which each row has its region's id.

    An unlabelled entry is only a row number, by which its label can be requested. Rows are evicted by a hash of their
    number and `seed`, so the result does not depend on when eviction runs.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.labelled, self.unlabelled = RowStore(**METADATA_COLUMN_TYPES), RowStore(**REGION_COLUMN_TYPES)

    def __len__(self) -> int:
        return len(self.labelled) + len(self.unlabelled)

    @property
    def nbytes(self) -> int:
        """The size of both tables."""
        return self.labelled.nbytes + self.unlabelled.nbytes

    def add_unlabelled(self, row_numbers: IntArray, regions: IntArray) -> None:
        """Queue `row_numbers` in their `regions`."""
        self.unlabelled.append(RowBatch.create_empty(len(row_numbers)), row_number=row_numbers, region=regions)

    def evict_rows(self, row_limit: int) -> None:
        """Keep at most `row_limit` rows: a uniform sample of the labelled, then the shortest unlabelled queues."""
        labelled, unlabelled = self.labelled, self.unlabelled
        if len(labelled) > row_limit:
            labelled.retain_rows(select_lowest(draw_priorities(self._seed, labelled["row_number"]), row_limit))
        if len(unlabelled) > (capacity := row_limit - len(labelled)):
            ranks = rank_within_groups(unlabelled["region"], draw_priorities(self._seed, unlabelled["row_number"]))
            unlabelled.retain_rows(ranks < np.searchsorted(np.cumsum(np.bincount(ranks)), capacity, "right"))

    def clear(self) -> None:
        """Remove all rows."""
        self.labelled.drop_oldest(len(self.labelled))
        self.unlabelled.drop_oldest(len(self.unlabelled))

    def export_state(self) -> RegionQueuesState:
        """Return the queues for a checkpoint."""
        return RegionQueuesState(self.labelled.export_state(), self.unlabelled.export_state())

    @classmethod
    def from_state(cls, state: RegionQueuesState, seed: int, schema: Schema) -> Self:
        """Return the queues in `state`, with the constructor's `seed`, validated against `schema`."""
        queues = cls(seed)
        queues.labelled = RowStore.from_state(state.labelled, **METADATA_COLUMN_TYPES)
        queues.unlabelled = RowStore.from_state(state.unlabelled, **REGION_COLUMN_TYPES)
        schema.validate_batch(queues.labelled.batch, require_labels=True)
        schema.validate_batch(queues.unlabelled.batch)
        RowMetadata.from_store(queues.labelled).validate_ranges(len(schema.classes))
        return queues
