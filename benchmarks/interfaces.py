"""Timers for test-then-train through each input interface of a model."""

import time
from collections.abc import Callable

import polars as pl

type RateMeter = Callable[[], float]  # one timed pass, in rows per CPU second

CONTAINERS = {
    "NumPy": lambda frame, labels: (frame.to_numpy(order="c"), labels.to_numpy()),
    "pandas": lambda frame, labels: (frame.to_pandas(), labels.to_pandas()),
    "Polars": lambda frame, labels: (frame, labels),
    "Arrow": lambda frame, labels: (frame.to_arrow(), labels.to_arrow()),
}


def build_rate_meter(factory, process_batches, batches, row_count: int) -> RateMeter:
    """Return a meter of `process_batches(factory(), batches)` on `row_count` rows. Building the input is not timed."""

    def measure_rate() -> float:
        model, start = factory(), time.thread_time()
        process_batches(model, batches)
        return row_count / (time.thread_time() - start)

    return measure_rate


def build_dict_meter(factory, frame: pl.DataFrame, labels: pl.Series) -> RateMeter:
    """Return a meter of `factory()` on `frame` and `labels` as dicts, in which a missing value is an absent key."""

    def process_rows(model, pairs) -> None:
        for x, y in pairs:
            model.predict_one(x)
            model.learn_one(x, y)

    rows = [{name: value for name, value in row.items() if value is not None} for row in frame.iter_rows(named=True)]
    return build_rate_meter(factory, process_rows, list(zip(rows, labels.to_list(), strict=True)), len(rows))


def build_batch_meter(
    factory, frame: pl.DataFrame, labels: pl.Series, batch_size: int, container: str, call=None
) -> RateMeter:
    """Return a meter of `factory()` on `frame` and `labels`, in batches of `batch_size` of the type `container`.

    `call(model, features, labels)` replaces `test_then_train` if given.
    """

    def process_batches(model, batches) -> None:
        for batch in batches:
            model.test_then_train(*batch) if call is None else call(model, *batch)

    batches = [
        CONTAINERS[container](frame[index : index + batch_size], labels[index : index + batch_size])
        for index in range(0, len(frame), batch_size)
    ]
    return build_rate_meter(factory, process_batches, batches, len(frame))


def measure_best_rates(meters: dict[str, RateMeter], pass_count: int) -> dict[str, float]:
    """Return the best of `pass_count` passes of each of `meters`, interleaved to share the machine's load evenly."""
    measurements = [{name: meter() for name, meter in meters.items()} for _ in range(pass_count + 1)]
    return {name: max(rates[name] for rates in measurements[1:]) for name in meters}
