"""ARFF, as Weka and MOA write it: dense and sparse rows, with or without weights."""

import math
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from driftline.data.row_batch import MAX_WEIGHT
from driftline.io.delimited import QUOTE_PROBLEM, DelimitedTable, Dialect, Record
from driftline.io.read_config import ReadConfig
from driftline.io.source import Block, Source
from driftline.io.table import SAMPLE_ROW_COUNT, CellBatch, Table, get_batch_size

_DIALECT = Dialect(quotes="'\"", backslash_escapes=True, comment="%", reserved="%\\{")
_QUOTED = r"""(?<![^\s,{])(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_WEIGHT = re.compile(r"""[,\s}]\{([^{}'"]*+)\}[\s,]*+(?:%.*)?$""")
_SPARSE_CELL = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^\s,{{}}'"%][^,{{}}%]*+)\s*+(?:,|(?=\}}))""")
_PLAIN_SPARSE = re.compile(r"\{(?: *+[0-9]{1,9} ++[\w.+-]++ *+(?:,|(?=\})))++\}")
_SPARSE_END = re.compile(r"\s*+\}[\s,]*+(?:%.*)?")
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^\s%]+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\{{|\w+)\s*", re.IGNORECASE)
_FIRST_VALUE = re.compile(rf"{_QUOTED}|[^,}}%]*")
_KINDS = dict.fromkeys(("numeric", "real", "integer"), "numeric") | {"{": "nominal", "string": "text", "date": "date"}
_JAVA_FIELDS = {"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "H": "%H", "h": "%I"}
_JAVA_FIELDS |= {"m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "EEEE": "%A", "Z": "%z", "X": "%z", "z": "%Z"}


@dataclass(kw_only=True)
class ArffTable(DelimitedTable):
    """The `@data` section of an ARFF file."""

    sparse_defaults: list[str] = field(default_factory=list)  # each column's value in a sparse row that omits it

    def _parse_with_dialect(self, block: Block) -> Generator[CellBatch]:
        rows = self.iterate_records(block)
        while batch_rows := list(islice(rows, get_batch_size(len(self.names)))):
            records, weights = zip(*batch_rows, strict=True)
            yield replace(self._build_batch(records), weights=None if set(weights) == {1.0} else weights)

    def iterate_records(self, block: Block | None = None) -> Iterator[tuple[Record, float]]:
        """Yield each data row in `block`, or else from the start of the input, as a dense record, with its weight."""
        for line, text in self.source.iterate_lines("%", block=block):
            if line >= self.first_line:
                text, weight = self._split_weight(text, line)
                parse_row = self._parse_sparse_row if text.startswith("{") else self._parse_dense_row
                if cells := parse_row(text, line):
                    yield Record(line, cells), weight

    def _split_weight(self, text: str, line: int) -> tuple[str, float]:
        if text.find("{", 1) < 0:
            return text, 1.0
        masked = re.sub(_QUOTED, lambda match: "_" * len(match[0]), text)
        if not (match := _WEIGHT.search(masked.partition("%")[0])):
            return text, 1.0
        try:
            weight = float(match[1])
        except ValueError:
            weight = math.nan
        if not 0 <= weight < MAX_WEIGHT:
            problem = f"the row's weight must be in [0, 1e15); got {text[match.start(1) : match.end(1)][:40]!r}."
            raise self.source.build_error(f"{problem} Quote any value that contains braces.", line)
        return text[: match.start() + 1].rstrip().removesuffix(","), weight

    def _parse_dense_row(self, text: str, line: int) -> list[str]:
        if self.dialect.separator not in text and len(self.names) > 1:  # Weka also accepts whitespace as the separator
            return [_unquote_token(token) for token in _TOKEN.findall(text) if not token.startswith("%")]
        records, remainder, _ = self.dialect.split_records(text + "\n", line)
        if remainder:
            raise self.source.build_error(QUOTE_PROBLEM, line)
        return records[0].cells if records else []

    def _parse_sparse_row(self, text: str, line: int) -> list[str]:
        cells, seen_indices, start = self.sparse_defaults.copy(), set(), 1
        if _PLAIN_SPARSE.fullmatch(text):  # no quotes or comments, so one split finds every cell
            tokens = text[1:-1].replace(",", " ").split()
            values = dict(zip(map(int, tokens[::2]), tokens[1::2], strict=True))
            if 2 * len(values) == len(tokens) and max(values) < len(cells):
                for index, value in values.items():
                    cells[index] = value
                return cells
        while match := _SPARSE_CELL.match(text, start):
            index, start = int(match[1]), match.end()
            if index >= len(cells):
                raise self.source.build_error(f"the index must be in [0, {len(cells) - 1}]; got {index}.", line)
            if index in seen_indices:
                raise self.source.build_error(f"index {index} is duplicated. Remove one.", line, self.names[index])
            seen_indices.add(index)
            cells[index] = _unquote_token(match[2])
        if not _SPARSE_END.fullmatch(text, start):
            problem = f"the sparse row has invalid syntax at {text[start : start + 40]!r}."
            raise self.source.build_error(f"{problem} Use the form {{0 1.5, 3 'a b'}}.", line)
        return cells


def open_table(source: Source, config: ReadConfig, first_table: Table | None) -> Table:
    """Open `source` as ARFF. Its header is complete, so `config` and `first_table` are not used."""
    table = ArffTable(source, decimal=None, dialect=_DIALECT, padding_count=1)  # MOA ends each row with a comma
    _read_header(table)
    first_row = next((text for line, text in source.iterate_lines("%") if line >= table.first_line), "")
    unquoted = re.sub(_QUOTED, "", first_row).partition("%")[0]
    if "\t" in unquoted.strip() and "," not in unquoted:
        table.dialect = replace(_DIALECT, separator="\t")
    rows = islice(table.iterate_records(), 1 if source.is_pipe else SAMPLE_ROW_COUNT)
    table.set_sample([record for record, _ in rows])
    return table


def _unquote_token(token: str) -> str:
    """Return `token` without its quotes and escapes, or stripped if it is not quoted."""
    return _DIALECT.unquote_cell(token) if re.fullmatch(_QUOTED, token) else token.strip()


def _read_header(table: ArffTable) -> None:
    """Add the attributes that the header declares to `table`, and set its `first_line` to the line after `@data`."""
    source, lines = table.source, table.source.iterate_lines("%")
    for line, text in lines:
        keyword = text.partition("%")[0].split()[0].lower()
        if keyword == "@data" and table.names:
            table.first_line = line + 1
            return
        if match := _ATTRIBUTE.match(text):
            name, kind, remainder = _unquote_token(match[1]), _KINDS.get(match[2].lower()), text[match.end() :]
            if kind is None:
                hint = "Use numeric, string, date or a {list} of values."
                raise source.build_error(f"the type {match[2]!r} is not supported. {hint}", line, name)
            while kind == "nominal" and "}" not in re.sub(_QUOTED, "", text):
                _, text = next(lines, (0, "@data"))
                if text.lower().startswith(("@data", "@attribute")):
                    raise source.build_error("the list of values is not closed. End it with }.", line, name)
                remainder = remainder or text
            first_value = _unquote_token(_FIRST_VALUE.findall(remainder)[0])
            table.declared_kinds[len(table.names)] = kind
            if kind == "date" and (date_format := _to_strptime_format(first_value)):
                table.date_formats[len(table.names)] = date_format
            table.sparse_defaults.append({"numeric": "0", "nominal": first_value}.get(kind, "?"))
            table.names.append(name)
            source.validate_column_count(len(table.names), line)
        elif keyword != "@relation":
            raise source.build_error(f"{text[:40]!r} is not '@attribute NAME TYPE'. Correct the ARFF header.", line)
    raise source.build_error("the ARFF header has no @data line. Add one before the rows.")


def _to_strptime_format(java_format: str) -> str:
    def convert_field(match: re.Match[str]) -> str:
        return match[1] or _JAVA_FIELDS.get(match[0]) or _JAVA_FIELDS.get(match[2], match[0])

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", convert_field, java_format.replace("%", "%%"))
