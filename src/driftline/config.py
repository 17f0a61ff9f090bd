"""Frozen settings. Each field declares its constraint, help text and mutability once, for every interface.

The command line imports this module to build its options, so it must not import NumPy.
"""

import functools
import inspect
import operator
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import msgspec
from msgspec import Meta
from msgspec import inspect as type_info

from driftline.errors import KeywordError, SettingError, format_option, validate_keywords
from driftline.state import UserValue

type Fraction = Annotated[float, Meta(ge=0, le=1)]
type Seed = Annotated[int, Meta(ge=0, le=2**48)]
type ThreadCount = Annotated[int, Meta(ge=1, le=1024)]
type StoredSettings = dict[str, UserValue[Any]]


class Config(msgspec.Struct, frozen=True):
    """Base of all settings. `build_config` validates the fields; `__post_init__` checks those that depend on others."""


def describe_setting(description: str, *, is_mutable: bool = False, metavar: str | None = None) -> Meta:
    """Return the annotation of a `Config` field.

    Args:
        description: The help text, for docstrings and `--help`.
        is_mutable: Whether `update_config` may change the field on a live component.
        metavar: The placeholder of the value in `--help`.
    """
    return Meta(extra={"description": description, "is_mutable": is_mutable, "metavar": metavar})


class Setting(NamedTuple):
    """The declaration of one `Config` field."""

    annotation: object
    constraint: type_info.Type
    default: object
    description: str
    is_mutable: bool
    metavar: str | None


@functools.cache
def get_declarations(config_type: type[Config]) -> dict[str, Setting]:
    """Return the fields of `config_type` by name, in declaration order."""
    declarations = {}
    for field in msgspec.structs.fields(config_type):
        metadata = type_info.type_info(field.type)
        assert isinstance(metadata, type_info.Metadata) and metadata.extra, f"{field.name} lacks describe_setting"
        declarations[field.name] = Setting(field.type, metadata.type, field.default, **metadata.extra)
    return declarations


def _describe_constraint(constraint: type_info.Type) -> str:
    match constraint:
        case type_info.IntType() | type_info.FloatType():
            kind = "an integer" if isinstance(constraint, type_info.IntType) else "a number"
            low = f"({constraint.gt:,}" if constraint.gt is not None else f"[{constraint.ge or 0:,}"
            high = f"{constraint.lt:,})" if constraint.lt is not None else f"{constraint.le or 0:,}]"
            return f"{kind} in {low}, {'inf]' if constraint.lt is constraint.le is None else high}"
        case type_info.LiteralType():
            return f"one of {', '.join(map(repr, constraint.values))}"
        case type_info.UnionType():
            members = (member for member in constraint.types if not isinstance(member, type_info.NoneType))
            return " or ".join(map(_describe_constraint, members))
        case type_info.Metadata():
            return _describe_constraint(constraint.type)
        case type_info.DictType():
            return f"a mapping in which each value is {_describe_constraint(constraint.value_type)}"
        case type_info.CollectionType():
            return f"a sequence in which each item is {_describe_constraint(constraint.item_type)}"
    return "True or False" if isinstance(constraint, type_info.BoolType) else "a string"


def _unwrap_numpy_scalars(value: Any) -> object:
    if isinstance(value, Mapping):
        return {key: _unwrap_numpy_scalars(item) for key, item in value.items()}
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value


def _convert_setting(name: str, value: object, declaration: Setting) -> object:
    value = _unwrap_numpy_scalars(value)
    try:  # lax conversion lets 2e6 be an integer and 0 be False, but text is never a number
        return msgspec.convert(value, declaration.annotation, strict=isinstance(value, str))
    except msgspec.ValidationError:
        expected = _describe_constraint(declaration.constraint)
        raise SettingError(f"{format_option(name)} must be {expected}; got {value!r}.") from None


def build_config[C: Config](config_type: type[C], owner: str, /, *args: object, **settings: object) -> C:
    """Return a validated `config_type` from the `args` and `settings` that were passed to the callable `owner`."""
    declarations = get_declarations(config_type)
    validate_keywords(owner, settings, declarations)
    try:
        arguments = get_signature(config_type).bind(*args, **settings).arguments
    except TypeError as error:
        raise KeywordError(f"Invalid arguments for {owner}: {error}.") from None
    return config_type(**{name: _convert_setting(name, value, declarations[name]) for name, value in arguments.items()})


@functools.cache
def get_signature(config_type: type[Config]) -> inspect.Signature:
    """Return the signature of a constructor that takes the fields of `config_type`."""
    parameters = inspect.signature(config_type).parameters.values()
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])


def document_settings(docstring: str | None, config_type: type[Config]) -> str:
    """Return `docstring` followed by the description of each field of `config_type`."""
    lines = [f"    {name}: {setting.description}" for name, setting in get_declarations(config_type).items()]
    return "\n".join([inspect.cleandoc(docstring or ""), "", "Settings:", *lines])


def build_property(name: str, config_type: type[Config]) -> property:
    """Return a property for the field `name` of `config_type`, which is set through `update_config`."""
    getter, setter = operator.attrgetter(f"config.{name}"), lambda self, value: self.update_config(**{name: value})
    return property(getter, setter, doc=get_declarations(config_type)[name].description)


class Configurable[C: Config]:
    """A component that is constructed from the fields of its `config_type`, and has a property for each.

    A subclass sets `config_type`, and creates its empty state in `_initialize_state`.
    """

    config_type: ClassVar[type[Config]]
    config: C

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not hasattr(cls, "config_type"):
            return
        cls.__doc__ = document_settings(cls.__doc__, cls.config_type)
        cls.__signature__ = get_signature(cls.config_type)  # type: ignore[attr-defined]
        for name in get_declarations(cls.config_type):
            if not hasattr(cls, name):
                setattr(cls, name, build_property(name, cls.config_type))

    def __init__(self, *args: object, **settings: object) -> None:
        self.config = build_config(self.config_type, type(self).__name__, *args, **settings)  # type: ignore[assignment]
        self._initialize_state()

    def _initialize_state(self) -> None:
        """Create the state of a component that has seen no data."""

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each setting, by name."""
        return msgspec.structs.asdict(self.config)

    def update_config(self, **changes: object) -> None:
        """Validate and apply `changes`, which must be to mutable settings."""
        self.config = update_config(self.config, type(self).__name__, changes)

    def clone(self, **changes: object) -> Self:
        """Return a component that has seen no data, with the same settings apart from `changes`."""
        return type(self)(**self.settings | changes)

    def export_settings(self) -> StoredSettings:
        """Return the settings as a field of a `State`."""
        return export_config(self.config)

    @classmethod
    def from_settings(cls, settings: StoredSettings) -> Self:
        """Return a component that has seen no data, from `settings`, the result of `export_settings`."""
        return cls(**unwrap_settings(settings))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.settings.items())})"


def update_config[C: Config](config: C, owner: str, changes: Mapping[str, object]) -> C:
    """Return a validated copy of `config`, the settings of `owner`, with `changes` to its mutable fields."""
    updated = build_config(type(config), owner, **msgspec.structs.asdict(config) | dict(changes))
    for name, value in changes.items():
        if not get_declarations(type(config))[name].is_mutable:
            raise SettingError(f"{name} is immutable once a {owner} is constructed; got {value!r}.")
    return updated


def export_config(config: Config) -> StoredSettings:
    """Return `config` as a field of a `State`."""
    return {name: UserValue(value) for name, value in msgspec.structs.asdict(config).items()}


def unwrap_settings(settings: StoredSettings) -> dict[str, Any]:
    """Return stored `settings` as keyword arguments. A setting that is newer than the file takes its default."""
    return {name: stored.value for name, stored in settings.items()}
