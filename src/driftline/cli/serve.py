"""`driftline serve`."""

import gc
from typing import Annotated, Any
lazy import socket

from typer import Context, Option
lazy import uvicorn

from driftline.cli import options
from driftline.cli.resuming import Launcher, ResumeOptions
from driftline.errors import SettingError, logger
lazy from driftline.service.app import create_app
lazy from driftline.service.auth_middleware import is_loopback
lazy from driftline.service.request_batcher import RequestBatcher

_DEFAULT_BUDGET = 0.01
_UVICORN_SETTINGS: dict[str, Any] = {"log_level": "warning", "access_log": False, "proxy_headers": False}


def serve_http(
    context: Context,
    state: options.StatePath,
    model_options: options.ModelOptions,
    engine_options: options.EngineOptions,
    resume_options: ResumeOptions,
    model: options.ModelName = options.DEFAULT_MODEL,
    nominal: options.Nominal = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 selects any free port.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback requires a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option("--token", envvar="DRIFTLINE_TOKEN", metavar="TEXT", help="The bearer token to require.")
    ] = None,
    sync_rebuilds: options.SyncRebuilds = False,
    checkpoint_every: options.CheckpointEvery = None,
    max_waiting: Annotated[int, Option(min=1, metavar="N", help="Rows that may be queued before a 429.")] = 100_000,
) -> None:
    """Predict rows and accept labels over HTTP, with a page for labelling. The default budget is 1%."""
    if not is_loopback(host) and not token:
        raise SettingError(f"--host {host} is not a loopback address, so it needs a token: --token or DRIFTLINE_TOKEN.")
    stored_options = {"model": model, "nominal": nominal, "resume": resume_options.resume}
    launcher = Launcher(context, model_options, engine_options, resume_options, **stored_options)
    arguments = {"background_rebuilds": not sync_rebuilds, "checkpoint_every": checkpoint_every}
    with launcher.open_runtime(state, _DEFAULT_BUDGET, is_journaled=True, **arguments) as runtime:
        family, address = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        listener = socket.create_server((host, port), family=family, backlog=2048)
        app = create_app(RequestBatcher(runtime, max_waiting), token)
        config = uvicorn.Config(app, lifespan="on", ws="none", timeout_graceful_shutdown=10, **_UVICORN_SETTINGS)
        gc.freeze()  # a full collection would otherwise stall a request while it scans every imported object
        url, row_count = f"http://{address}:{listener.getsockname()[1]}/", runtime.monitor.engine.row_count
        logger.info(f"Serving {runtime.monitor.model.name} at {url} from row {row_count:,}. Ctrl-C stops it.")
        uvicorn.Server(config).run([listener])
