"""Validation of the reader's options, and their spelling in messages."""

import inspect
import re

import pytest

from driftline.config import get_declarations
from driftline.errors import InputError, SettingError, command_options
from driftline.io import read
from driftline.io.read_config import ReadConfig

OPTION_NAMES = list(get_declarations(ReadConfig))


def test_read_has_a_documented_parameter_for_each_setting():
    assert list(inspect.signature(read).parameters) == ["paths", *OPTION_NAMES]
    assert [name for name in OPTION_NAMES if f"    {name}: " not in read.__doc__] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("format", "xml"),
        ("features", 0),
        ("decimal", ";"),
        ("date_order", "ymd"),
        ("separator", ";;"),
        ("separator", '"'),
        ("separator", "é"),
        ("encoding", "klingon"),
        ("kinds", {"x": "text"}),
        ("target", 3),
    ],
)
def test_an_invalid_option_error_names_the_option_and_the_value(write_file, name, value):
    path = write_file("x,label\n1,a\n")
    with pytest.raises(SettingError, match=rf"^{name} must be .*; got {re.escape(repr(value))}\.$"):
        read(path, **{name: value})
    with command_options.set(OPTION_NAMES), pytest.raises(SettingError, match=f"^--{name.replace('_', '-')} must be"):
        read(path, **{name: value})


def test_a_target_is_rejected_for_unlabelled_input(write_file):
    with pytest.raises(SettingError, match="target='label' cannot be used with unlabelled input"):
        read(write_file("x,label\n1,a\n"), target="label", labelled=False)


@pytest.mark.parametrize("separator", ["tab", "\\t", "\t"])
def test_a_tab_separator_has_three_spellings(write_file, collect_rows, separator):
    assert collect_rows(read(write_file("x\tlabel\n1\ta\n"), separator=separator)) == [(1, "a")]


@pytest.mark.parametrize(
    ("content", "python_spelling", "command_spelling"),
    [
        ("x y label\n1 2 a\n", "separator=';'", "--separator ';'"),
        ("oops,1,2,a\n1,2,3,a\n", "header=True or header=False", "--header or --no-header"),
        ("x,label\n1,a\noops,b\n3,a\n", "nominal=['x']", "--nominal x"),
        ("x;label\n1.234;a\n", "Set decimal", "Set --decimal"),
        (b"x,label\n1,caf\xe9\n", "encoding='cp1252'", "--encoding cp1252"),
    ],
)
def test_input_errors_spell_options_as_the_caller_does(write_file, content, python_spelling, command_spelling):
    path = write_file(content)
    with pytest.raises(InputError, match=re.escape(python_spelling)):
        list(read(path))
    with command_options.set(OPTION_NAMES), pytest.raises(InputError, match=re.escape(command_spelling)):
        list(read(path))


def test_notices_spell_options_as_the_caller_does(write_file):
    path = write_file("id,x,label\n1,2,a\n")
    assert "nominal=['id']" in read(path).notices[0]
    with command_options.set(OPTION_NAMES):
        assert "--nominal id" in read(path).notices[0]
