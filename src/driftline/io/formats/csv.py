"""CSV and TSV, with detection of the separator, title rows, the header and the decimal mark."""

import re
from collections import Counter
from itertools import chain

from driftline.errors import format_option
from driftline.io.dates import is_date_like
from driftline.io.delimited import QUOTE_PROBLEM, DelimitedTable, Dialect, Record, iterate_text_prefixes
from driftline.io.numbers import find_decimal_mark, is_missing, is_number_like
from driftline.io.read_config import ReadConfig
from driftline.io.source import Source
from driftline.io.table import SAMPLE_ROW_COUNT, Table, fold_name

_SEPARATORS = "\t;,|"  # a tie goes to the earlier one: commas also occur inside numbers
_SCORED_ROW_COUNT, _MAX_TITLE_ROWS, _TYPE_SAMPLE_SIZE = 60, 30, 20
HEAD_ROW_COUNT = _MAX_TITLE_ROWS + 1 + SAMPLE_ROW_COUNT
_MIN_RARE_VALUE_ROWS = 50  # in a smaller sample, a unique value is no evidence of a header


def open_table(source: Source, config: ReadConfig, first_table: Table | None) -> Table:
    """Open `source` as CSV under `config`. `first_table` is the stream's first input, if this is a later one."""
    dialect, records = _read_head(source, config)
    table = DelimitedTable(source, dialect=dialect)
    rows = detect_layout(table, records, config, first_table)
    table.decimal = config.decimal or _detect_decimal_mark(table, rows, first_table)
    if table.decimal == "," and not config.decimal:
        table.add_notice(f"numbers are read with a decimal comma (see {format_option('decimal')}).")
    return table


def detect_layout(
    table: DelimitedTable, records: list[Record], config: ReadConfig, first_table: Table | None
) -> list[Record]:
    """Set the columns, first line and sample of `table` from its first `records`, and return their data rows.

    The header is detected with the column names in `config` and in the stream's `first_table`.
    """
    table.source.validate_column_count(_find_modal_cell_count(records)[0] - 1)  # one cell may be padding
    start, has_header = _find_header(table.source, records, config, first_table)
    first, rows = records[start], records[start + has_header :]
    known_count = 0 if has_header else len(first_table.names if first_table else config.names)
    column_count = _count_columns([first, *rows], max(known_count, 1))
    names = first.cells[:column_count] if has_header else [""] * column_count
    table.names = [name.strip() or f"c{index}" for index, name in enumerate(names, 1)]
    table.has_header = has_header
    table.first_line = first.line + (1 + "".join(first.cells).count("\n") if has_header else 0)
    table.padding_count = max(len(first.cells), _find_modal_cell_count(rows)[0]) - column_count
    table.set_sample(rows)
    if start:
        table.add_notice(f"the text above {table.source.location_unit} {first.line} is skipped as a title.")
    if table.padding_count and not has_header:
        table.add_notice("the empty last cell of each row is not read as a column.")
    return rows


def _read_head(source: Source, config: ReadConfig) -> tuple[Dialect, list[Record]]:
    """Return the dialect and first records of `source`: a full sample of a file, or up to a pipe's first data row."""
    dialect, records, remainder, remainder_line = Dialect(), list[Record](), "", 1
    for text in iterate_text_prefixes(source):
        if text.count("\0") > len(text) // 8:
            hint = f"Save it as CSV, Parquet or xlsx, or pass e.g. {format_option('encoding', 'utf-16-le')}."
            raise source.build_error(f"the content is binary, not text. {hint}")
        dialect = Dialect(config.separator or _detect_separator(text))
        records, remainder, remainder_line = dialect.split_records(text, 1, HEAD_ROW_COUNT)
        if len(records) == HEAD_ROW_COUNT or (source.is_pipe and _has_data_row(records, config)):
            return dialect, records
        if remainder and not dialect.is_unterminated(remainder):
            break
    if remainder:
        raise source.build_error(QUOTE_PROBLEM, remainder_line)
    if not records:
        raise source.build_error("the input is empty. Pass a file with rows.")
    return dialect, records


def _has_data_row(records: list[Record], config: ReadConfig) -> bool:
    if config.header is False or (len(records) > _MAX_TITLE_ROWS):
        return bool(records)
    max_cell_count = max((len(record.cells) for record in records), default=0)
    rows = [cells for _, cells in records if len(cells) == max_cell_count]
    if max_cell_count == 1 and config.labelled:
        return False
    return len(rows) > 1 or (not config.header and any(map(_is_number_or_date, chain.from_iterable(rows))))


def _detect_separator(text: str) -> str:
    """Return the separator with the most rows of equal length in `text`, then with the most numbers and dates."""
    if directive := re.match(r'"?sep=([\t;,|])"?\n', text):
        return directive[1]

    def score_separator(separator: str) -> tuple[int, float]:
        records, _, _ = Dialect(separator).split_records(text, 1, _SCORED_ROW_COUNT)
        column_count, row_count = _find_modal_cell_count(records)
        cells = [cell for record in records[-5:] for cell in record.cells]
        return (row_count, sum(map(_is_number_or_date, cells)) / len(cells)) if column_count > 1 else (0, 0.0)

    scores = {separator: score_separator(separator) for separator in _SEPARATORS if separator in text}
    best = max(scores, key=scores.__getitem__, default=",")
    return best if best in scores and scores[best][0] else ","


def _detect_decimal_mark(table: DelimitedTable, rows: list[Record], first_table: Table | None) -> str | None:
    decimal = find_decimal_mark(set(chain.from_iterable(table.sample)))
    if decimal or table.dialect.separator == ",":
        return decimal
    if first_table and first_table.decimal:
        return first_table.decimal
    if table.dialect.separator == ";":  # usual in locales where 1.234 means 1234
        for record, cells in zip(rows, table.sample, strict=False):
            for name, cell in zip(table.names, cells, strict=True):
                if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell):
                    problem = f"may have a decimal or a thousands point. Set {format_option('decimal')} to ',' or '.'."
                    raise table.source.build_error(f"{cell!r} {problem}", record.line, name)
    return None


def _find_modal_cell_count(records: list[Record]) -> tuple[int, int]:
    """Return the most frequent cell count of `records`, and its frequency."""
    cell_counts = Counter(len(record.cells) for record in records)
    return max(cell_counts.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _count_columns(records: list[Record], min_count: int) -> int:
    """Return the cell count of the first of `records`, less the empty trailing columns that exceed `min_count`."""
    count = len(records[0].cells)
    while count > min_count and not any(cell.strip() for _, cells in records for cell in cells[count - 1 : count]):
        count -= 1
    return count


def _is_number_or_date(cell: str) -> bool:
    """Return whether `cell` is a number or a date, and so is unlikely to be a column name."""
    cell = cell.strip()
    return is_number_like(cell) or is_date_like(cell) is not None


def _find_header(
    source: Source, records: list[Record], config: ReadConfig, first_table: Table | None
) -> tuple[int, bool]:
    """Return the index in `records` of `source` at which the table starts, and whether that record is a header.

    A cell that matches a column name in `config` or in the stream's `first_table` indicates a header.
    """
    if len(records) > 1 and all(len(record.cells) == 1 for record in records) and config.labelled:
        hint = f"Pass the separator, such as {format_option('separator', ';')}."
        raise source.build_error(f"the input has only one column, but a feature and a target are required. {hint}")
    names = [*config.names, *config.kinds, *config.named_columns]
    names += first_table.names if first_table and first_table.has_header else []
    known_names = set(map(fold_name, names))

    start = _count_sparse_rows(records)
    if start and config.header is not False and _is_header(records[start:], known_names):
        return start, True
    # Without a header, only a row of one text cell is a title: any other may be a malformed data row.
    if not all(len(cells) == 1 and not _is_number_or_date(cells[0]) for _, cells in records[:start]):
        start = 0
    has_header = _is_header(records[start:], known_names) if config.header is None else config.header
    if has_header is None:
        hint = f"Pass {format_option('header', True)} or {format_option('header', False)}."
        raise source.build_error(f"the row could be a header or data. {hint}", records[start].line)
    return start, has_header


def _count_sparse_rows(records: list[Record]) -> int:
    """Return the number of leading `records` with too few non-empty cells to be the header."""
    filled_counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in records[: _MAX_TITLE_ROWS + 1]]
    max_count = max(filled_counts)
    return [count == max_count or count > max(2, max_count / 2) for count in filled_counts].index(True)


def _is_header(records: list[Record], known_names: set[str]) -> bool | None:
    """Return whether the first of `records` is a header, by comparison with the others; None if ambiguous."""
    first = [cell.strip() for cell in records[0].cells]
    rows = [cells for _, cells in records[1:] if len(cells) >= len(first) - 1]
    values = [cell for cell in first if _is_number_or_date(cell)]
    unique_texts: list[str] = []
    text_over_value_count = repeated_text_count = rare_category_count = 0
    for index, cell in enumerate(first):
        if is_missing(cell) or _is_number_or_date(cell):
            continue
        column = [cells[index].strip() for cells in rows if index < len(cells)]
        present = [value for value in column if not is_missing(value)][:_TYPE_SAMPLE_SIZE]
        if 2 * sum(map(_is_number_or_date, present)) > len(present):
            text_over_value_count += 1
        elif cell in column:
            repeated_text_count += 1
            continue
        else:
            rare_category_count += len(column) >= _MIN_RARE_VALUE_ROWS and 10 * len(set(column)) <= len(column)
        unique_texts.append(cell)

    if known_names.intersection(map(fold_name, unique_texts)):
        return True
    if len(values) > 2 and unique_texts and values == [str(number) for number in range(len(values))]:
        return True  # a data frame's default column names
    if text_over_value_count:
        return True if text_over_value_count >= len(values) and not (values and repeated_text_count) else None
    if values:
        return None if rare_category_count and not repeated_text_count else False
    if unique_texts and repeated_text_count:
        return None if len(unique_texts) > repeated_text_count else False
    return bool(unique_texts)
