"""Comparison of several models in one pass over a stream, each shown the same rows and labels."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from msgspec import Meta

from driftline.backtest.replay import Replay, ReplaySource, iterate_chunks
from driftline.config import Config, build_config, describe_setting, get_declarations
from driftline.engine.config import ReplayConfig
from driftline.errors import SettingError, validate_keywords
from driftline.evaluation.comparison import Comparison
from driftline.models.classifier import Classifier


class _ComparisonConfig(Config, frozen=True):
    seeds: Annotated[int, Meta(ge=1), describe_setting("The number of runs of each model.")]


def compare(
    stream: ReplaySource,
    models: Mapping[str, Classifier[Any]] | Iterable[Classifier[Any]],
    *,
    seeds: int = 1,
    seed: int = 0,
    progress: Callable[[int], None] | None = None,
    **settings: object,
) -> Comparison:
    """Replay a stream once for several models.

    >>> from driftline import Majority, NoChange
    >>> compare(([[0]] * 8, list("aaaabbbb")), [Majority(), NoChange()]).table["model", "error"].rows()
    [('no-change', 0.25), ('majority', 0.625)]

    Args:
        stream: As for `replay`.
        models: The models, or a mapping from names to them.
        seeds: The number of runs of each model. Each further run has a new copy of it, and draws other labels.
        seed: The seed of the first run's labels.
        progress: Called with the row count after each chunk.
        **settings: As for `replay`.
    """
    validate_keywords("compare", settings, ["seeds", "progress", *get_declarations(ReplayConfig)])
    seeds = build_config(_ComparisonConfig, "compare", seeds).seeds
    pairs = list(models.items()) if isinstance(models, Mapping) else [(getattr(m, "name", ""), m) for m in models]
    if not pairs:
        raise SettingError("models must hold at least one model.")
    if len(dict(pairs)) < len(pairs) or len({id(model) for _, model in pairs}) < len(pairs):
        names = [name for name, _ in pairs]
        raise SettingError(f"A model is named twice in {names}. In Python, name each variant: {{'name': model}}.")
    replays = {name: [Replay(model, seed=seed, **settings)] for name, model in pairs}
    for name, model in pairs:
        for offset in range(1, seeds):
            replays[name].append(Replay(model.clone(seed=model.config.seed + offset), seed=seed + offset, **settings))
    cpu_seconds = {name: [0.0] * seeds for name in replays}
    for chunk in iterate_chunks(stream):
        for name, runs in replays.items():
            for index, run in enumerate(runs):
                start_time = time.process_time()
                run.feed_chunk(chunk)
                cpu_seconds[name][index] += time.process_time() - start_time
        if progress:
            progress(run.engine.row_count)
    results = {name: [run.result() for run in runs] for name, runs in replays.items()}
    return Comparison(results, cpu_seconds, {"seeds": seeds, "seed": seed, **settings})
