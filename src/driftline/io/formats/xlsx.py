"""One sheet of an xlsx workbook, with the title and header rules of CSV."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from driftline.errors import format_option
from driftline.io.delimited import DelimitedTable, Record
from driftline.io.formats.csv import HEAD_ROW_COUNT, detect_layout
from driftline.io.numbers import find_decimal_mark
from driftline.io.read_config import ReadConfig
from driftline.io.source import Source
from driftline.io.table import CellBatch, Table, fold_name, format_names, get_batch_size

type Sheet = Any  # a `CalamineSheet`, whose type stubs omit the row type of `iter_rows`


@dataclass(kw_only=True)
class SheetTable(DelimitedTable):
    """The rows of one `sheet`."""

    sheet: Sheet

    def iterate_batches(self, numeric: Collection[int]) -> Iterator[CellBatch]:
        """Yield the rows below the header as text, whatever `numeric` contains."""
        records = (record for record in _iterate_records(self.sheet, self.decimal) if record.line >= self.first_line)
        while batch_records := list(islice(records, get_batch_size(len(self.names)))):
            self.source.byte_offset = self.source.size * batch_records[-1].line // (self.sheet.end[0] + 1)
            yield self._build_batch(batch_records)


def open_table(source: Source, config: ReadConfig, first_table: Table | None) -> Table:
    """Open `source` as a workbook under `config`. `first_table` is the stream's first input, if this is a later one."""
    source.location_unit = "row"
    sheet, has_other_sheets = _select_sheet(source, config.sheet)
    texts = {cell.strip() for row in islice(sheet.iter_rows(), HEAD_ROW_COUNT) for cell in row if isinstance(cell, str)}
    decimal = config.decimal or find_decimal_mark(texts)  # of numbers that are stored as text
    records = list(islice(_iterate_records(sheet, decimal), HEAD_ROW_COUNT))
    table = SheetTable(source, sheet=sheet, decimal=decimal)
    rows = detect_layout(table, records, config, first_table)
    table.first_line = rows[0].line if rows else records[-1].line + 1
    if has_other_sheets and config.sheet is None:
        table.add_notice(f"sheet {sheet.name!r} is read (see {format_option('sheet')}).")
    return table


def _select_sheet(source: Source, sheet_name: str | None) -> tuple[Sheet, bool]:
    """Return the sheet `sheet_name`, or else the only visible sheet with a table; and whether there are others."""
    try:
        with open(source.ensure_plain_file(), "rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if sheet_name is None:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        elif not (names := [name for name in workbook.sheet_names if fold_name(name) == fold_name(sheet_name)]):
            hint = f"The sheets are {format_names(workbook.sheet_names)}."
            raise source.build_error(f"there is no sheet {sheet_name!r} for {format_option('sheet')}. {hint}")
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        sheets = [sheet for sheet in sheets if sheet.height and any(_iterate_records(sheet, None))]
    except CalamineError as error:
        hint = "Save it again as xlsx; if it is a zip archive, extract it."
        raise source.build_error(f"the input cannot be read as a workbook ({error}). {hint}") from None
    sheets = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets
    if not sheets:
        raise source.build_error("the workbook is empty. Pass one that has a sheet with rows.")
    if len(sheets) > 1:
        problem = f"the sheets {format_names([sheet.name for sheet in sheets])} contain tables."
        raise source.build_error(f"{problem} Set {format_option('sheet')} to one of them.")
    return sheets[0], len(workbook.sheet_names) > 1


def _iterate_records(sheet: Sheet, decimal: str | None) -> Iterator[Record]:
    for row_number, row in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        cells = [_format_cell(cell, decimal) for cell in row]
        if any(map(str.strip, cells)):
            yield Record(row_number, cells)


def _format_cell(cell: object, decimal: str | None) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
