"""Assignment of a role to each column: from the options, or else inferred from its first values."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from driftline.errors import SettingError, format_option
from driftline.io.dates import is_compact_date, is_date_like
from driftline.io.numbers import MISSING_TOKENS, is_number_like
from driftline.io.read_config import ReadConfig
from driftline.io.table import NameIndex, Notice, Table, fold_name, normalize_text

UNDECIDED = "undecided"
FEATURE_ROLES = ("numeric", "nominal", UNDECIDED)

_ROLES_BY_OPTION = {"target": "target", "id": "id", "time": "time", "label_time": "label time"}
_ID_NAME = re.compile(r"(?i)id|uuid|guid|index|idx|#|no\.|nr|row([ _]?(id|no|num|number))?|unnamed: 0")
_ID_SUFFIX = re.compile(r"(?i:.*[ _.-](id|uuid))|.*[a-z](Id|ID)")
_DATE_NAME = re.compile(r"(?i)(.*[ _.-])?(date|datetime|timestamp|time|ts|when|day|at)")
_EPOCH = re.compile(r"[12]\d{9}(\d{3}){0,3}([.,]\d*)?")
_INTEGER = re.compile(r"\d+([.,]0*)?")
_SERIAL_DATE = re.compile(r"[345]\d{4}([.,]\d*)?")  # days since 1900, for the years 1982 to 2064
_MIN_KEY_ROWS = 20  # in a smaller sample, a foreign key may also be unique
_MIN_COUNTER_ROWS = 100


def assign_roles(tables: Sequence[tuple[Table, list[int]]], config: ReadConfig) -> tuple[dict[str, str], list[Notice]]:
    """Return the role of each column under `config`, in the first input's order, and notices of the inferences.

    `tables` pairs each input with the index in it of each of the stream's columns.
    """
    first_table = tables[0][0]
    names = list(config.names or first_table.names)
    if len(names) != len(first_table.names):
        problem = f"the input has {len(first_table.names)} columns, but {format_option('names')} has {len(names)}."
        raise first_table.source.build_error(f"{problem} Pass one name per column.")
    name_index = NameIndex(names, first_table.source)
    roles = _resolve_explicit_roles(name_index, names, config)
    for name, model_kind in config.kinds.items():
        if (index := name_index.find_column(name)) is not None and roles.setdefault(index, model_kind) in FEATURE_ROLES:
            names[index], roles[index] = name, model_kind  # with the model's spelling

    notices: list[Notice] = []
    table, indices = next(pair for pair in tables if pair[0].sample)
    undecided = [index for index in range(len(names)) if index not in roles]
    samples = {index: table.get_sample_values(indices[index]) for index in undecided}
    empty_indices = [index for index in undecided if not samples[index] and indices[index] not in table.declared_kinds]
    samples |= _scan_first_values(tables, empty_indices)
    for index in undecided:
        name, values = names[index], samples[index]
        kind = table.declared_kinds.get(indices[index]) or _detect_kind(values, table)
        allows_counter = index == 0 and len(undecided) > 1
        roles[index], notice = _infer_role(name, values, kind, allows_counter)
        if notice:
            notices.append(notice)
        elif kind != "numeric" and (variants := _describe_case_variants(values)):
            message = f"Column {name!r} has {variants}, which differ only in letter case but are two categories."
            notices.append(Notice("case_variants", message, name))
    for index, role in roles.items():
        if role in ("time", "label time") and _is_serial_date_column(table.get_sample_values(indices[index])):
            hint = "If they are spreadsheet serial dates, export them as dates."
            message = f"The numbers in column {names[index]!r} are parsed as seconds. {hint}"
            notices.append(Notice("serial_dates", message, names[index]))
    if not set(roles.values()) & set(FEATURE_ROLES):
        hint = " ".join(notice.message for notice in notices)
        hint = hint or f"Check {format_option('ignore')} and {format_option('separator')}."
        raise first_table.source.build_error(f"the input has no feature column. {hint}")
    return {name: roles[index] for index, name in enumerate(names)}, notices


def infer_late_role(name: str, cells: pl.Series, table: Table) -> tuple[str, Notice | None]:
    """Return the role of the undecided column `name` of `table` by the first value in `cells`, and any notice."""
    values = _find_first_value(cells)
    return _infer_role(name, values, _detect_kind(values, table), False) if values else (UNDECIDED, None)


def _infer_role(name: str, values: list[str], kind: str, allows_counter: bool) -> tuple[str, Notice | None]:
    if kind == "empty":
        reason = "has no values"
    elif kind == "date" or (kind == "numeric" and _DATE_NAME.fullmatch(name) and _is_numeric_date_column(name, values)):
        reason = "contains dates"
    elif kind != "nominal" and values and _is_row_id_column(name, values, kind, allows_counter):
        reason = "looks like a row id"
    else:
        return kind if kind in FEATURE_ROLES else "nominal", None
    message = f"Column {name!r} {reason}, so it is ignored. Pass {format_option('nominal', [name])} to keep it."
    return "ignored", Notice("ignored_column", message, name)


def _find_first_value(cells: pl.Series) -> list[str]:
    text = normalize_text(cells).drop_nulls()
    return text.filter(~text.str.to_lowercase().is_in(list(MISSING_TOKENS)))[:1].to_list()


def _resolve_explicit_roles(name_index: NameIndex, names: list[str], config: ReadConfig) -> dict[int, str]:
    explicit = [(option, role, getattr(config, option)) for option, role in _ROLES_BY_OPTION.items()]
    explicit += [("ignore", "ignored", name) for name in config.ignore]
    roles: dict[int, str] = {}
    for option, role, name in explicit:
        if name is not None and (other := roles.setdefault(name_index.require_column(name, option), role)) != role:
            raise SettingError(f"Column {name!r} cannot be both {other} and {role}. Change {format_option(option)}.")
    unassigned = [index for index in range(len(names)) if index not in roles]
    if config.labelled and config.target is None and unassigned:
        roles[unassigned[-1]] = "target"
    for name in config.nominal:
        roles.setdefault(name_index.require_column(name, "nominal"), "nominal")
    return roles


def _scan_first_values(tables: Sequence[tuple[Table, list[int]]], columns: list[int]) -> dict[int, list[str]]:
    """Return the first value in `tables` of each of `columns`. The scan stops at a pipe."""
    first_values: dict[int, list[str]] = {}
    for table, indices in tables:
        if table.source.is_pipe or len(first_values) == len(columns):
            break
        for batch in table.iterate_batches(()):
            for column in set(columns) - set(first_values):
                if values := _find_first_value(batch.cells.to_series(indices[column])):
                    first_values[column] = values
            if len(first_values) == len(columns):
                break
    return first_values


def _detect_kind(values: list[str], table: Table) -> str:
    """Return the majority kind of `values`, so that one invalid cell does not make a numeric column nominal."""
    if not values:
        return UNDECIDED if table.source.is_pipe else "empty"
    # The size of a pipe's sample depends on timing, so only its first value is used.
    values = values[:1] if table.source.is_pipe else values
    counts = Counter(values).items()
    if 2 * sum(count for value, count in counts if is_number_like(value, table.decimal)) >= len(values):
        return "numeric"
    return "date" if 2 * sum(count for value, count in counts if is_date_like(value)) > len(values) else "text"


def _is_numeric_date_column(name: str, values: list[str]) -> bool:
    """Return whether `values` of the column `name` are like 20240131, epoch times, or spreadsheet serial dates."""
    if _is_serial_date_column(values):
        return not name.lower().endswith("time")  # under such a name, five digits are more likely a duration
    return bool(values) and all(is_compact_date(value) or _EPOCH.fullmatch(value) for value in values)


def _is_serial_date_column(values: list[str]) -> bool:
    return bool(values) and all(map(_SERIAL_DATE.fullmatch, values))


def _is_row_id_column(name: str, values: list[str], kind: str, allows_counter: bool) -> bool:
    if len(set(values)) < len(values) or (kind == "numeric" and not all(map(_INTEGER.fullmatch, values))):
        return False
    if _ID_NAME.fullmatch(name) or (_ID_SUFFIX.fullmatch(name) and len(values) >= _MIN_KEY_ROWS):
        return True
    if not allows_counter or values[0] not in ("0", "1"):
        return False
    has_enough_rows = len(values) >= (_MIN_KEY_ROWS if name == "c1" else _MIN_COUNTER_ROWS)
    return has_enough_rows and all(value == str(number) for number, value in enumerate(values, int(values[0])))


def _describe_case_variants(values: list[str]) -> str | None:
    spellings: dict[str, str] = {}
    for value in dict.fromkeys(values):
        other = spellings.setdefault(fold_name(value), value)
        if other != value and other.casefold() == value.casefold():
            return f"both {other!r} and {value!r}"
    return None
