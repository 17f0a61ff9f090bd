"""A file or pipe, plain or compressed, as blocks of complete UTF-8 lines."""

import codecs
import gzip
import select
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from driftline.data.schema import MAX_COLUMNS
from driftline.errors import InputError, format_option

BLOCK_BYTES = 4 << 20
HEAD_BLOCK_BYTES = 128 << 10
MAX_RECORD_BYTES = 16 << 20
PIPE_BATCH_TIMEOUT_SECONDS = 0.01  # the longest time for which a pipe's bytes are buffered
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with a skippable frame


class Block(NamedTuple):
    """`line_count` complete lines from the line number `first_line`. Each ends in LF."""

    data: bytes
    first_line: int
    line_count: int


def count_byte_occurrences(data: bytes, byte: bytes) -> int:
    """Return the number of occurrences of `byte` in `data`, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


class Source:
    """One input. A file is reopened for each pass; a pipe replays the blocks that `peek_blocks` buffered.

    Args:
        path: The path, or "-" for standard input.
        encoding: The text encoding; None is UTF-8.
    """

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding
        self.name = "standard input" if path == "-" else path
        self.is_pipe, self.is_compressed = True, False
        self.location_unit = "line"  # the unit of locations in error messages: "line" or "row"
        self.size = self.byte_offset = 0  # total and consumed bytes, before decompression
        if path != "-":
            self._inspect_file(Path(path))
        self._pipe_prefix, self._pipe_bytes = b"", self._read_bytes(BLOCK_BYTES)
        self._pipe_blocks = self._read_blocks(BLOCK_BYTES) if self.is_pipe else None
        self._pipe_head: list[Block] = []

    def build_error(self, problem: str, line: int | None = None, column: str | None = None) -> InputError:
        """Return an `InputError` for `problem`, prefixed with the input's name and any `line` and `column`."""
        location = self.name if line is None else f"{self.name}, {self.location_unit} {line}"
        return InputError(f"{location}: {problem}" if column is None else f"{location}, column {column!r}: {problem}")

    def validate_column_count(self, column_count: int, line: int | None = None) -> None:
        """Raise `InputError` at `line` if `column_count` exceeds `MAX_COLUMNS`."""
        if column_count > MAX_COLUMNS:
            raise self.build_error(f"the input has more than {MAX_COLUMNS:,} columns, which is the limit.", line)

    def read_prefix(self) -> bytes:
        """Return the first bytes after decompression, without consuming them."""
        with self._translate_errors(lambda: 1):
            if not self.is_pipe:
                return next(self._read_bytes(16), b"")
            self._pipe_prefix = self._pipe_prefix or next(self._pipe_bytes, b"")
            return self._pipe_prefix

    def ensure_plain_file(self) -> str:
        """Return the path of a seekable, uncompressed file with the content, which is copied if necessary."""
        if not (self.is_pipe or self.is_compressed):
            return self.path
        self._temporary_file = tempfile.NamedTemporaryFile()  # noqa: SIM115 (deleted when this source is)
        with self._translate_errors(lambda: None):
            self._temporary_file.writelines(self._iterate_bytes(BLOCK_BYTES))
            self._temporary_file.flush()
        self.size, self.is_pipe = self.size or self._temporary_file.tell(), False
        return self._temporary_file.name

    def peek_blocks(self) -> Iterator[Block]:
        """Yield blocks from the start of the input, without consuming a pipe's rows."""
        if self._pipe_blocks is None:
            yield from self._read_blocks(HEAD_BLOCK_BYTES)
            return
        yield from list(self._pipe_head)
        for block in self._pipe_blocks:
            self._pipe_head.append(block)
            yield block

    def iterate_blocks(self) -> Iterator[Block]:
        """Return an iterator over all blocks. Raise `InputError` on the second call for a pipe."""
        if self._pipe_blocks is None:
            return self._read_blocks(BLOCK_BYTES)
        if not self._pipe_head:
            raise self.build_error("a pipe can be read only once. Save the input to a file to iterate over it again.")
        head, self._pipe_head = self._pipe_head, []
        return chain(head, self._pipe_blocks)

    def iterate_lines(self, *comments: str, block: Block | None = None) -> Iterator[tuple[int, str]]:
        """Yield the number and stripped text of each line, except blank lines and those that start with `comments`.

        The lines are those of `block`, or else of `peek_blocks`.
        """
        for current in [block] if block else self.peek_blocks():
            for line, text in enumerate(self.decode_block(current).split("\n"), current.first_line):
                if (text := text.strip()) and not text.startswith(comments):
                    yield line, text

    def decode_block(self, block: Block) -> str:
        """Return `block` as text. Raise `InputError` if it is not UTF-8."""
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            raise self._build_decode_error(error, block.first_line) from None

    def _build_decode_error(self, error: UnicodeDecodeError, first_line: int) -> InputError:
        problem = f"byte 0x{error.object[error.start]:02x} is not {self.encoding or 'UTF-8'} text."
        hint = f"If it is text, try {format_option('encoding', 'cp1252')} or {format_option('encoding', 'utf-16')}."
        return self.build_error(f"{problem} {hint}", first_line + error.object.count(b"\n", 0, error.start))

    def _inspect_file(self, path: Path) -> None:
        try:
            self.size = path.stat().st_size
        except FileNotFoundError:
            raise self.build_error("no such file. Check the path.") from None
        except OSError as error:
            raise self.build_error(f"the file cannot be read ({error.strerror}). Check the path.") from None
        if path.is_dir():
            raise self.build_error("the path is a directory. Pass the paths of its files.")
        self.is_pipe = not path.is_file()

    def _read_bytes(self, size: int) -> Iterator[bytes]:
        raw: Any  # a `BufferedReader`, although `sys.stdin.buffer` is not typed as one
        with nullcontext(sys.stdin.buffer) if self.path == "-" else open(self.path, "rb") as raw:
            if is_seekable := raw.seekable():
                magic = raw.read(4)
                raw.seek(-len(magic), 1)
            else:
                magic = raw.peek(4)[:4]
            stream = gzip.GzipFile(fileobj=raw) if magic.startswith(GZIP_MAGIC) else raw
            if magic in ZSTD_MAGICS:
                stream = zstd.ZstdFile(raw)
            self.is_compressed = stream is not raw
            while buffer := stream.read(size) if is_seekable else _read_available_bytes(stream.read1, raw, size):
                if is_seekable:
                    self.byte_offset = raw.tell()
                yield buffer

    def _iterate_bytes(self, size: int) -> Iterator[bytes]:
        return chain(filter(None, [self._pipe_prefix]), self._pipe_bytes) if self.is_pipe else self._read_bytes(size)

    def _read_blocks(self, size: int) -> Generator[Block]:
        line, remainder = 1, b""
        buffers = self._iterate_bytes(size)
        if self.encoding:
            buffers = (text.encode() for text in codecs.iterdecode(buffers, self.encoding))
        with self._translate_errors(lambda: line):
            for buffer in _normalize_line_endings(buffers):
                if end := buffer.rfind(b"\n") + 1:
                    data, remainder = b"".join((remainder, memoryview(buffer)[:end])), buffer[end:]
                    if line == 1:
                        data = data.removeprefix(codecs.BOM_UTF8)
                    yield (block := Block(data, line, count_byte_occurrences(data, b"\n")))
                    line += block.line_count
                elif len(remainder := remainder + buffer) > MAX_RECORD_BYTES:
                    problem = f"the line exceeds the limit of {MAX_RECORD_BYTES >> 20} MB. Write one row per line."
                    raise self.build_error(problem, line)

    @contextmanager
    def _translate_errors(self, get_line: Callable[[], int | None]) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            raise self._build_decode_error(error, get_line() or 1) from None
        except UnicodeError as error:
            raise self.build_error(f"{error}. Check {format_option('encoding', self.encoding)}.", get_line()) from None
        except EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError:
            problem = "the gzip or zstd data is truncated or corrupt. Copy the file again."
            raise self.build_error(problem, get_line()) from None
        except OSError as error:
            raise self.build_error(f"the file cannot be read ({error.strerror}). Check its permissions.") from None


def _read_available_bytes(read: Callable[[int], bytes], pipe: IO[bytes], size: int) -> bytes:
    """Block until `pipe` has data, then `read` up to `size` bytes within `PIPE_BATCH_TIMEOUT_SECONDS`."""
    buffers = [read(size)]
    deadline = time.monotonic() + PIPE_BATCH_TIMEOUT_SECONDS
    while buffers[-1] and (size := size - len(buffers[-1])) > 0 and sys.platform != "win32":
        timeout = deadline - time.monotonic()
        if timeout <= 0 or not select.select([pipe], [], [], timeout)[0]:
            break
        buffers.append(read(size))
    return b"".join(buffers)


def _normalize_line_endings(buffers: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `buffers` with every line, including the last, ending in LF. A CRLF may span two buffers."""
    last_byte = b"\n"
    for buffer in buffers:
        follows_cr, last_byte = last_byte == b"\r", buffer[-1:]
        if follows_cr:
            buffer = buffer.removeprefix(b"\n")
        yield buffer.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in buffer else buffer
    if last_byte not in (b"\r", b"\n"):
        yield b"\n"
