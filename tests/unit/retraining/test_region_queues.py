"""Eviction from the regions' queues."""

import numpy as np

from driftline.data.row_batch import RowBatch
from driftline.data.row_metadata import RowMetadata
from driftline.retraining.region_queues import RegionQueues


def test_queues_share_one_row_limit_and_small_regions_keep_their_rows():
    queues = RegionQueues(0)
    metadata = RowMetadata.create_unrequested(0, np.full(60, 1))
    queues.labelled.append(RowBatch.create_empty(60), **metadata._asdict())
    queues.add_unlabelled(np.arange(100, 1105), np.array([1] * 1000 + [2] * 5))
    queues.evict_rows(100)
    assert len(queues.labelled) == 60
    assert np.bincount(queues.unlabelled["region"]).tolist() == [0, 35, 5]
