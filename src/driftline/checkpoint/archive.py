"""The checkpoint file: a zip of `state.json`, `arrays.bin` and the estimators, each under the zip's checksum."""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from driftline.checkpoint import estimator_codec
from driftline.checkpoint.codecs import Json, StateDecoder, StateEncoder, decode_value, encode_value
from driftline.checkpoint.content_types import decode_content, encode_content
from driftline.data.files import open_atomic
from driftline.errors import CheckpointError, format_option, logger
from driftline.state import State, StoredEstimator, require_valid
from driftline.version import __version__
lazy from driftline.backtest.replay import Replay
lazy from driftline.checkpoint.migrations import migrate_document

FORMAT = 2

type FilePath = str | os.PathLike[str]


@dataclass
class Checkpoint:
    """A loaded checkpoint.

    Attributes:
        content: The model, monitor, replay, detector or summary.
        metadata: What the command that wrote it stored, such as its options and its input position.
        format: The format of the file, before any migration.
        written_by: The version of Driftline that wrote it.
        untrusted_types: If the estimators were not loaded, the types in them that need `trust`.
    """

    content: Any
    metadata: dict[str, Any]
    format: int
    written_by: str
    untrusted_types: list[str]


def _write_archive(file: IO[bytes], document: dict[str, Json], encoder: StateEncoder) -> None:
    header = {"driftline_format": FORMAT, "written_by": __version__}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps(header | document, separators=(",", ":")))
        with archive.open("arrays.bin", "w", force_zip64=True) as array_file:
            for buffer in encoder.array_buffers:
                array_file.write(buffer.data)
        for index, payload in enumerate(encoder.estimator_payloads):
            archive.writestr(f"base/{index}.skops", payload)


def _read_archive(file: IO[bytes], trust: Collection[str] | None) -> tuple[dict[str, Json], StateDecoder, list[bytes]]:
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        require_valid(all(entry.compress_type == zipfile.ZIP_STORED for entry in entries), "compression method")
        payloads = [archive.read(entry) for entry in entries if entry.filename.startswith("base/")]
        decoder = StateDecoder(archive.read("arrays.bin"), payloads, [trust] if isinstance(trust, str) else trust)
        document = json.loads(archive.read("state.json"), object_hook=decoder.resolve_array)
    if document["driftline_format"] > FORMAT:
        raise CheckpointError(
            f"It has format {document['driftline_format']}, from Driftline {document.get('written_by')}. "
            f"This version, {__version__}, reads up to format {FORMAT}. Upgrade Driftline."
        )
    return document, decoder, payloads


@contextlib.contextmanager
def _translate_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except CheckpointError as error:
        raise CheckpointError(f"Cannot load {source_name}. {error}") from None
    except Exception as error:  # a corrupt file can cause any exception
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        message = f"{source_name} is damaged, truncated, or not a Driftline checkpoint: {cause:.200}."
        raise CheckpointError(message) from error


def _write_checkpoint(file: IO[bytes], content: object, metadata: dict[str, Any] | None) -> None:
    encoder = StateEncoder()
    document = {"content": encode_content(content, encoder), "metadata": encode_value(metadata or {})}
    _write_archive(file, document, encoder)


def _read_checkpoint(file: IO[bytes], source_name: str, trust: Collection[str] | None) -> Checkpoint:
    with _translate_errors(source_name):
        document, decoder, payloads = _read_archive(file, trust)
        file_format = document["driftline_format"]
        if file_format < FORMAT:
            document = migrate_document(document)
        unloaded_payloads = payloads if trust is None else []
        types = {name for payload in unloaded_payloads for name in estimator_codec.list_untrusted_types(payload)}
        content, metadata = decode_content(document["content"], decoder), dict(decode_value(document["metadata"]))
        return Checkpoint(content, metadata, file_format, msgspec.convert(document["written_by"], str), sorted(types))


def save(content: object, path: FilePath, *, metadata: dict[str, Any] | None = None) -> None:
    """Write a checkpoint. An existing file is replaced only once the new one is complete and synced.

    Args:
        content: A model, monitor, detector or summary.
        path: The file to write.
        metadata: Values that a command stores beside the content.
    """
    with open_atomic(path) as file:
        _write_checkpoint(file, content, metadata)


def open_checkpoint(path: FilePath, trust: Collection[str] | None = ()) -> Checkpoint:
    """Load the checkpoint at `path`. With a `trust` of None, estimators are not loaded, so it cannot predict."""
    with open(path, "rb") as file:
        return _read_checkpoint(file, os.fspath(path), trust)


def load(path: FilePath, trust: Collection[str] = ()) -> Any:
    """Return what was saved; for a file from `driftline run --save`, its model. No code in the file is run.

    Args:
        path: A checkpoint of any format.
        trust: The names of your own types that the base model needs, such as "mymodule.MyClassifier".
    """
    content = open_checkpoint(path, trust or ()).content
    return content.model if isinstance(content, Replay) else content


def dump_checkpoint(content: object, metadata: dict[str, Any] | None = None) -> bytes:
    """Return the bytes that `save` would write for `content` and `metadata`."""
    _write_checkpoint(file := io.BytesIO(), content, metadata)
    return file.getvalue()


def parse_checkpoint(data: bytes, trust: Collection[str] = ()) -> Checkpoint:
    """Load the checkpoint in `data`, whose estimators may hold the types `trust`."""
    return _read_checkpoint(io.BytesIO(data), "The checkpoint", trust)


def dump_state(state: State) -> bytes:
    """Return one component's `state` as an archive."""
    encoder = StateEncoder()
    _write_archive(file := io.BytesIO(), {"state": encoder.encode_state(state)}, encoder)
    return file.getvalue()


def parse_state[S: State](data: bytes, state_type: type[S], trust: Collection[str]) -> S:
    """Return the `state_type` that `dump_state` wrote as `data`, whose estimators may hold the types `trust`."""
    with _translate_errors(f"A stored {state_type.__name__}"):
        document, decoder, _ = _read_archive(io.BytesIO(data), trust)
        return decoder.decode_state(document["state"], state_type)


def validate_savable(estimator: StoredEstimator | None) -> None:
    """Raise `CheckpointError` if a base `estimator` cannot be saved, and warn if loading it will need `trust`."""
    payload = estimator and estimator_codec.serialize_stored(estimator)
    if payload and (untrusted := estimator_codec.list_untrusted_types(payload)):
        logger.warning("Loading this checkpoint will need %s", format_option("trust", untrusted))
