"""Validation, messages and updates of settings."""

from typing import Annotated, Literal

import numpy as np
import pytest
from msgspec import Meta

from driftline.config import Config, Configurable, Fraction, build_config, describe_setting, update_config
from driftline.errors import KeywordError, SettingError, command_options


class SamplerConfig(Config, frozen=True):
    max_rows: Annotated[int, Meta(ge=1, le=10_000), describe_setting("The capacity.")]
    rate: Annotated[Fraction, describe_setting("The sampling rate.", is_mutable=True)] = 0.5
    order: Annotated[Literal["fifo", "lifo"], describe_setting("The eviction order.")] = "fifo"


class Sampler(Configurable[SamplerConfig]):
    config_type = SamplerConfig


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_rows": 0}, "max_rows must be an integer in [1, 10,000]; got 0."),
        ({"max_rows": 1.5}, "max_rows must be an integer in [1, 10,000]; got 1.5."),
        ({"max_rows": "5"}, "max_rows must be an integer in [1, 10,000]; got '5'."),
        ({"rate": float("nan")}, "rate must be a number in [0, 1]; got nan."),
        ({"order": "random"}, "order must be one of 'fifo', 'lifo'; got 'random'."),
        ({"rat": 0.1}, "There is no parameter of Sampler named 'rat'. Did you mean rate?"),
    ],
)
def test_build_config_error_names_the_setting_the_constraint_and_the_value(settings, message):
    with pytest.raises(SettingError) as raised:
        build_config(SamplerConfig, "Sampler", **{"max_rows": 1} | settings)
    assert str(raised.value) == message


def test_build_config_error_uses_the_command_line_spelling():
    with command_options.set({"max_rows"}), pytest.raises(SettingError, match=r"^--max-rows must be"):
        build_config(SamplerConfig, "Sampler", 0)


def test_a_missing_required_setting_raises_a_keyword_error():
    with pytest.raises(KeywordError, match=r"Invalid arguments for Sampler.*'max_rows'"):
        build_config(SamplerConfig, "Sampler")


@pytest.mark.parametrize("value", [2e3, np.int32(2000)])
def test_integral_floats_and_numpy_scalars_are_converted(value):
    config = build_config(SamplerConfig, "Sampler", value)
    assert config.max_rows == 2000
    assert type(config.max_rows) is int


def test_update_config_returns_a_changed_copy():
    config = SamplerConfig(10)
    assert update_config(config, "Sampler", {"rate": 0.1}) == SamplerConfig(10, 0.1)
    assert config.rate == 0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"rate": 2}, "rate must be"), ({"rate": 0.1, "max_rows": 5}, "max_rows is immutable"), ({"size": 1}, "'size'")],
)
def test_a_rejected_update_changes_no_setting(changes, message):
    sampler = Sampler(10)
    with pytest.raises(SettingError, match=message):
        sampler.update_config(**changes)
    assert sampler.config == SamplerConfig(10)


def test_assigning_a_property_updates_the_config():
    sampler = Sampler(10)
    sampler.rate = 0.25
    assert sampler.settings == {"max_rows": 10, "rate": 0.25, "order": "fifo"}


def test_clone_may_change_immutable_settings():
    assert repr(Sampler(10, order="lifo").clone(max_rows=20)) == "Sampler(max_rows=20, rate=0.5, order='lifo')"
