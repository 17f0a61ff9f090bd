"""Round trips through a checkpoint, and access to the entries of its archive."""

import io
import json
import zipfile

import driftline as dl
from driftline.checkpoint import dump_checkpoint, parse_checkpoint
from support.streams import generate_mixed_stream

FRAME, LABELS = generate_mixed_stream(2000, flip_row=900)


def save_and_load(content):
    """Return a copy of `content` that has been through a checkpoint."""
    return parse_checkpoint(dump_checkpoint(content)).content


def read_entry(data, name):
    """Return the entry `name` of the checkpoint `data`."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return archive.read(name)


def read_document(data):
    """Return the parsed `state.json` of the checkpoint `data`."""
    return json.loads(read_entry(data, "state.json"))


def replace_entries(data, entries):
    """Return the checkpoint `data` with valid checksums, and with the contents in `entries`, a dict by entry name."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        assert entries.keys() <= set(source.namelist())
        for name in source.namelist():
            target.writestr(name, entries[name] if name in entries else source.read(name))
    return output.getvalue()


def train_periodic_model(base=None, row_count=600):
    """Return a model that has refitted `base` every 250 of the first `row_count` rows of `FRAME`."""
    model = dl.DeferredClassifier(base=base, policy="periodic", window=250)
    model.learn(FRAME[:row_count], LABELS[:row_count])
    return model
