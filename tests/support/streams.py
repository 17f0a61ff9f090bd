"""Seeded synthetic streams."""

import numpy as np
import polars as pl

from driftline.data.chunk import Chunk


def generate_mixed_stream(row_count=3000, seed=0, missing_rate=0.05, flip_row=None):
    """Return numeric and nominal features with missing values, and labels that are inverted from `flip_row`.

    The class "late" and the category "icmp" appear only in the second half.
    """
    generator = np.random.default_rng(seed)
    size, noise = generator.normal(size=(2, row_count))
    proto = generator.choice(["tcp", "udp"], row_count).astype(object)
    labels = np.where(size + (proto == "tcp") > 0.5, "high", "low").astype(object)
    if flip_row:
        labels[flip_row:] = np.where(labels[flip_row:] == "high", "low", "high")
    is_late = (np.arange(row_count) > row_count // 2) & (generator.random(row_count) < 0.15)
    proto[is_late], labels[is_late] = "icmp", "late"
    size[generator.random(row_count) < missing_rate] = np.nan
    proto[generator.random(row_count) < missing_rate] = None
    return pl.DataFrame({"size": size, "noise": noise, "proto": proto.tolist()}), labels


def iterate_chunks(frame, labels, chunk_size, **columns):
    """Yield `frame`, `labels` and further `Chunk` fields in chunks of `chunk_size` rows."""
    for start in range(0, len(labels), chunk_size):
        rows = slice(start, start + chunk_size)
        fields = {name: values[rows] for name, values in columns.items()}
        yield Chunk(frame[rows], pl.Series(list(labels[rows])), **fields)


def generate_wide_stream(distribution="", row_count=1500, column_count=40):
    """Return noisy linear mixtures of three latent factors, and whether the first factor is positive.

    `distribution` makes the factors "skewed", "sorted" or "drifting".
    """
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(row_count, 3)) ** (3 if distribution == "skewed" else 1)
    factors += (distribution == "drifting") * np.linspace(0, 9, row_count)[:, None]
    factors = factors[factors[:, 0].argsort()] if distribution == "sorted" else factors
    rows = factors @ generator.normal(size=(3, column_count)) + 0.3 * generator.normal(size=(row_count, column_count))
    return rows, factors[:, 0] > 0


def collect_table(stream):
    """Return the features and labels of the `SyntheticStream` `stream` as one frame."""
    frame, labels = stream.collect()
    return frame.with_columns(labels)


PROFILE_ROW_COUNT = 20_000
UNSAFE_NAME, UNSAFE_VALUE = "=<b>\x1b[31m%{x}", "=1+1</script><img src=x>\x1b[2J"  # formulas, markup and escape codes


def generate_profile_frame():
    """Return an id, a date, and columns that are stationary, drift gradually, have a burst, and shift abruptly."""
    generator, index = np.random.default_rng(0), np.arange(PROFILE_ROW_COUNT)
    is_burst = (index >= 8000) & (index < 10_000)
    columns = {
        "id": index,
        "day": ["2024-01-31"] * len(index),
        "stationary": np.where(generator.random(len(index)) < 0.25, np.nan, generator.normal(size=len(index))),
        "gradual": generator.normal(index / len(index) * 2),
        UNSAFE_NAME: np.where(is_burst, UNSAFE_VALUE, generator.choice(["a", "b"], len(index))),
        "abrupt": generator.normal(5 * (index >= 15_000)),
    }
    return pl.DataFrame(columns, nan_to_null=True)
