"""`driftline consume`."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from driftline.cli import options
from driftline.cli.options import declare_option
from driftline.cli.resuming import Launcher, ResumeOptions
from driftline.errors import SettingError, logger
lazy from driftline.connectors.kafka import KafkaConsumer, Topics


def consume_topics(
    context: Context,
    state: options.StatePath,
    model_options: options.ModelOptions,
    engine_options: options.EngineOptions,
    resume_options: ResumeOptions,
    rows: Annotated[str, declare_option("TOPIC", "The topic of rows.")],
    labels: Annotated[str | None, declare_option("TOPIC", "The topic of labels. [default: ROWS]")] = None,
    predictions: Annotated[str | None, declare_option("TOPIC", "[default: ROWS.predictions]")] = None,
    requests: Annotated[str | None, declare_option("TOPIC", "Label requests. [default: ROWS.requests]")] = None,
    events: Annotated[str | None, declare_option("TOPIC", "[default: ROWS.events]")] = None,
    dead_letters: Annotated[str | None, declare_option("TOPIC", "Invalid input. [default: ROWS.dead-letters]")] = None,
    brokers: Annotated[str | None, declare_option("HOST:PORT", "Or bootstrap.servers in --config.")] = None,
    config: Annotated[str | None, declare_option("FILE", "Client settings, a name=value on each line.")] = None,
    until_end: Annotated[bool, Option("--until-end", help="Stop once the topics have no more messages.")] = False,
    skip_deleted: Annotated[bool, Option("--skip-deleted", help="Continue if unread messages were deleted.")] = False,
    model: options.ModelName = options.DEFAULT_MODEL,
    nominal: options.Nominal = None,
    sync_rebuilds: options.SyncRebuilds = True,
    checkpoint_every: options.CheckpointEvery = None,
) -> None:
    """Read rows and labels from Kafka, and write predictions, label requests and events back."""
    outputs = {"predictions": predictions, "requests": requests, "events": events, "dead-letters": dead_letters}
    output_topics = [topic or f"{rows}.{name}" for name, topic in outputs.items()]
    topics, received_signals = Topics(rows, labels or rows, *output_topics), []
    if conflicts := {rows, labels} & set(output_topics):
        raise SettingError(f"The topic {conflicts.pop()} is both an input and an output. Rename the output.")
    settings = _read_settings(config) | ({"bootstrap.servers": brokers} if brokers else {})
    if "bootstrap.servers" not in settings:
        raise SettingError("The broker address is missing. Pass --brokers HOST:PORT, or bootstrap.servers in --config.")

    def request_stop(number: int, _: object) -> None:
        received_signals.append(number)
        signal.signal(number, signal.SIG_DFL)  # a second signal terminates at once, which loses no input either

    stored_options = {"model": model, "nominal": nominal, "resume": resume_options.resume}
    with Launcher(context, model_options, engine_options, resume_options, **stored_options).open_runtime(
        state, is_journaled=False, background_rebuilds=not sync_rebuilds, checkpoint_every=checkpoint_every
    ) as runtime:
        consumer, monitor = KafkaConsumer(runtime, topics, settings, skip_deleted), runtime.monitor
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, request_stop)
        logger.info(f"Running {monitor.model.name} on {rows} from row {monitor.engine.row_count:,}. Ctrl-C stops it.")
        consumer.run(lambda: bool(received_signals), until_end)
        logger.info(f"Saved after {monitor.engine.row_count:,} rows and {monitor.counts['learned']:,} labels.")


def _read_settings(path: str | None) -> dict[str, str]:
    settings = {}
    for number, line in enumerate(Path(path).read_text("utf-8-sig", "replace").splitlines() if path else (), 1):
        name, separator, value = line.strip().partition("=")
        if name and not name.startswith("#"):
            if not separator:  # the line may hold a secret, so the message does not quote it
                raise SettingError(f"{path}, line {number}: expected name=value, such as security.protocol=SASL_SSL.")
            settings[name.strip()] = value.strip()
    return settings
