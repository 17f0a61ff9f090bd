"""JSON Lines: one object per line, in which any key may be absent."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import polars as pl

from driftline.errors import format_option
from driftline.io.numbers import find_decimal_mark
from driftline.io.read_config import ReadConfig
from driftline.io.source import Block, Source
from driftline.io.table import SAMPLE_ROW_COUNT, CellBatch, Notice, Table, fold_name, get_batch_size

MAX_DEPTH = 16

type FlatRow = dict[str, str | None]

# Numbers stay text, to preserve labels. Objects are decoded as tuples of pairs, to detect duplicate keys.
_decode_json = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple).decode
_DEPTH_PROBLEM = f"values are nested more than {MAX_DEPTH} deep, which is the limit. Flatten them."


@dataclass(kw_only=True)
class JsonTable(Table):
    """A JSON Lines file. Each new key adds a column."""

    _known_names: set[str] = field(default_factory=set)

    def iterate_batches(self, numeric: Collection[int]) -> Iterator[CellBatch]:
        """Yield all rows as text, whatever `numeric` contains. A batch has a column for each key found so far."""
        for block in self.source.iterate_blocks():
            rows: dict[int, FlatRow] = {}  # by line number
            for line, row in _parse_rows(self.source, block):
                if not row.keys() <= self._known_names:
                    self.add_names(row, line)
                rows[line] = row
                if len(rows) >= get_batch_size(len(self.names)):
                    yield self._build_batch(rows)
                    rows = {}
            if rows:
                yield self._build_batch(rows)

    def add_names(self, names: Iterable[str], line: int | None = None) -> None:
        """Add a column for each new key in `names`, which were found at `line`."""
        self.names += [name for name in dict.fromkeys(names) if name not in self._known_names]
        self._known_names.update(self.names)
        self.source.validate_column_count(len(self.names), line)

    def _build_batch(self, rows: dict[int, FlatRow]) -> CellBatch:
        columns = (pl.Series([row.get(name) for row in rows.values()], dtype=pl.String) for name in self.names)
        return CellBatch(pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)]), list(rows))


def open_table(source: Source, config: ReadConfig, first_table: Table | None) -> Table:
    """Open `source` as JSON Lines under `config`. `first_table` is the stream's first input, if this is a later one."""
    rows = _parse_rows(source)
    if not (head := list(islice(rows, 1 if source.is_pipe else SAMPLE_ROW_COUNT))):
        raise source.build_error("the input is empty. Pass a file with one JSON object per line.")
    table = JsonTable(source, is_extensible=True)
    table.add_names(first_table.names if first_table else head[0][1])
    target_key = table.names[-1]
    for line, row in head:
        table.add_names(row, line)
    if first_table is None and not config.names:
        if config.labelled and config.target is None:
            _move_target_last(table, target_key, head, config)
        _add_named_keys(table, rows, config)
    table.sample = [[(row.get(name) or "").strip() for name in table.names] for _, row in head]
    table.decimal = config.decimal or ("." if find_decimal_mark(set().union(*table.sample)) == "." else None)
    return table


def _move_target_last(table: JsonTable, target_key: str, head: list[tuple[int, FlatRow]], config: ReadConfig) -> None:
    """Make the first row's last key the last column. Raise `InputError` if a later row ends in a new key."""
    known_names = {*map(fold_name, head[0][1]), *map(fold_name, config.named_columns)}
    for line, row in head:
        last_key = next(reversed(row))
        if fold_name(last_key) not in known_names and not any(name.startswith(f"{last_key}.") for name in head[0][1]):
            problem = f"the target could be {target_key!r} or {last_key!r}. Set {format_option('target')}."
            raise table.source.build_error(problem, line)
    first_key_count = len(head[0][1])
    table.names = [*table.names[first_key_count:], *table.names[:first_key_count]]


def _add_named_keys(table: JsonTable, later_rows: Iterator[tuple[int, FlatRow]], config: ReadConfig) -> None:
    """Add the columns that `config` names and the sample lacks, searching `later_rows` unless they are a pipe's."""
    present_names = set(map(fold_name, table.names))
    absent_names = {fold_name(name): name for name in config.named_columns if fold_name(name) not in present_names}
    if table.source.is_pipe:
        table.add_names(absent_names.values())
        for name in absent_names.values():
            table.notices.append(Notice("absent_key", f"The first row has no key {name!r}; it may appear later.", name))
        return
    while absent_names and (numbered_row := next(later_rows, None)):
        table.add_names([name for name in numbered_row[1] if absent_names.pop(fold_name(name), None)])


def _parse_rows(source: Source, block: Block | None = None) -> Iterator[tuple[int, FlatRow]]:
    for line, text in source.iterate_lines(block=block):
        row: FlatRow = {}
        try:
            pairs = None if text.startswith("[") else _decode_json(text)
            if type(pairs) is not tuple:
                raise ValueError("the line is not a JSON object. Write one per line; for an array, use jq -c '.[]'.")
            _flatten_pairs(pairs, "", row, 1)
            if "\\u" in text:
                json.dumps(row, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            problem = f"invalid JSON at character {error.colno} ({error.msg}). Write one complete object per line."
            raise source.build_error(problem, line) from None
        except UnicodeEncodeError:
            raise source.build_error("a \\u escape is an unpaired surrogate. Correct or remove it.", line) from None
        except RecursionError:
            raise source.build_error(_DEPTH_PROBLEM, line) from None
        except ValueError as error:
            raise source.build_error(str(error), line) from None
        if row:
            yield line, row


def _flatten_pairs(pairs: Iterable[tuple[str | int, Any]], prefix: str, row: FlatRow, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(_DEPTH_PROBLEM)
    for key, value in pairs:
        name, value_type = f"{prefix}{key}".strip(), type(value)
        if value_type is tuple or value_type is list:
            _flatten_pairs(value if value_type is tuple else enumerate(value), name + ".", row, depth + 1)
        elif name in row:
            raise ValueError(f"the key {name!r} is duplicated. Remove or rename one.")
        else:
            row[name] = str(value).lower() if value_type is bool else value
