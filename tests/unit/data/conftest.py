import json

import pytest

from driftline.checkpoint.codecs import StateDecoder, StateEncoder


@pytest.fixture
def round_trip_state():
    """A function that returns a state after encoding and decoding it as a checkpoint does."""

    def round_trip_state(state):
        encoder = StateEncoder()
        text = json.dumps(encoder.encode_state(state))
        decoder = StateDecoder(b"".join(encoder.array_buffers), [], None)
        return decoder.decode_state(json.loads(text, object_hook=decoder.resolve_array), type(state))

    return round_trip_state
