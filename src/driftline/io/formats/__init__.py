"""One module per file format. Each opens a `Source` as a `Table`."""

import re

from driftline.io.formats import arff, csv, jsonl, libsvm, parquet, xlsx
from driftline.io.read_config import ReadConfig
from driftline.io.source import Source
from driftline.io.table import Table

_MODULES = {"csv": csv, "arff": arff, "jsonl": jsonl, "libsvm": libsvm, "parquet": parquet, "xlsx": xlsx}


def open_table(source: Source, config: ReadConfig, first_table: Table | None = None) -> Table:
    """Open `source` in the format that `config` sets or its content shows. `first_table` is the stream's first."""
    table = _MODULES[config.format or _detect_format(source)].open_table(source, config, first_table)
    source.validate_column_count(len(table.names))
    return table


def _detect_format(source: Source) -> str:
    """Return the format of `source` by its content, since a pipe has no file name."""
    prefix = source.read_prefix()
    if prefix.startswith(b"PAR1\x15"):
        return "parquet"
    if prefix.startswith(b"PK\x03\x04"):
        return "xlsx"
    _, first_text = next(source.iterate_lines("%", "#", "//", "```"), (0, ""))  # skips comments and code fences
    if re.match(r"@(relation|attribute)(\s|$)", first_text, re.IGNORECASE):
        return "arff"
    if re.match(r'(\[\s*)?\{\s*("|\}|$)|\[$', first_text):
        return "jsonl"
    return "libsvm" if libsvm.is_libsvm(source) else "csv"
