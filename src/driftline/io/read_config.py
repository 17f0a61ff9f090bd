"""The options of `read`."""

from typing import Annotated, Literal

from msgspec import Meta, field

from driftline.config import Config, describe_setting
from driftline.errors import SettingError, format_option

type ColumnNames = tuple[str, ...]
type DateOrder = Literal["dmy", "mdy"]


class ReadConfig(Config, frozen=True, kw_only=True):
    """The keyword arguments of `read`. Where a format option is None, it is inferred from the input."""

    target: Annotated[str | None, describe_setting("The label column; by default the last with no other role.")] = None
    id: Annotated[str | None, describe_setting("The column that identifies a row.")] = None
    time: Annotated[str | None, describe_setting("The column of row times, as dates or epoch numbers.")] = None
    label_time: Annotated[str | None, describe_setting("The column of label arrival times; empty is never.")] = None
    ignore: Annotated[ColumnNames, describe_setting("The columns to exclude.")] = ()
    nominal: Annotated[ColumnNames, describe_setting("The columns to read as categories, whatever their values.")] = ()
    header: Annotated[bool | None, describe_setting("Whether the first row of a CSV file or sheet is a header.")] = None
    names: Annotated[ColumnNames, describe_setting("A name for every column, replacing the header or c1 to cN.")] = ()
    kinds: Annotated[
        dict[str, Literal["numeric", "nominal"]], describe_setting("A saved model's column kinds; overrides inference.")
    ] = field(default_factory=dict)
    labelled: Annotated[bool, describe_setting("Whether there is a target column.")] = True
    encoding: Annotated[str | None, describe_setting("The text encoding; by default UTF-8.")] = None
    separator: Annotated[str | None, describe_setting("The character between the cells of CSV, or 'tab'.")] = None
    decimal: Annotated[Literal[".", ","] | None, describe_setting("The decimal mark, '.' or ','.")] = None
    date_order: Annotated[DateOrder | None, describe_setting("'dmy' or 'mdy', for dates such as 01/02/2024.")] = None
    format: Annotated[
        Literal["csv", "arff", "jsonl", "libsvm", "parquet", "xlsx"] | None, describe_setting("By default, by content.")
    ] = None
    sheet: Annotated[str | None, describe_setting("The name of the sheet, if several contain a table.")] = None
    features: Annotated[
        Annotated[int, Meta(ge=1)] | None, describe_setting("The highest LIBSVM feature index; required for a pipe.")
    ] = None

    def __post_init__(self) -> None:
        if self.target is not None and not self.labelled:
            raise SettingError(f"{format_option('target', self.target)} cannot be used with unlabelled input.")
        if (separator := self.separator) is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            expected = "'tab' or one ASCII character other than a double quote or line break"
            raise SettingError(f"{format_option('separator')} must be {expected}; got {separator!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            expected = "a text encoding, such as 'cp1252' or 'utf-16'"
            raise SettingError(f"{format_option('encoding')} must be {expected}; got {self.encoding!r}.") from None

    @property
    def named_columns(self) -> list[str]:
        """The columns to which an option assigns a role."""
        return [*self.ignore, *self.nominal, *filter(None, (self.target, self.id, self.time, self.label_time))]
