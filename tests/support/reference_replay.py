"""The predictions of a replay, which every live interface must reproduce."""

import numpy as np

from driftline.backtest.replay import Replay
from support.streams import iterate_chunks


def replay_rows(model, frame, labels, **settings):
    """Replay `frame` and `labels` through `model` with `settings`, and return the predictions and their confidence."""
    replay = Replay(model, **settings)
    outputs = replay.feed_chunk(next(iterate_chunks(frame, labels, len(labels))))
    predictions = replay.engine.classes.decode_codes(np.concatenate([output.predictions for output in outputs]))
    return predictions.tolist(), np.concatenate([output.confidence for output in outputs])
