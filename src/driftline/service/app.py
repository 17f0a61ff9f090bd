"""The HTTP routes. A route's `name` determines its summary and operation id in OpenAPI."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated

import msgspec
import prometheus_client
from fastapi import FastAPI, HTTPException, Query, Request, Response
from starlette.requests import ClientDisconnect

from driftline.errors import InputError
from driftline.messages import Answers, Labels, Rows
from driftline.report.page import read_chart_script
from driftline.runtime.commands import AddLabels, CloseWindow
from driftline.runtime.durable_runtime import JournalWriteError
from driftline.service.auth_middleware import AuthMiddleware
from driftline.service.request_batcher import RequestBatcher
from driftline.service.status import MetricsCollector, build_status, build_view
from driftline.version import __version__

MAX_BODY_BYTES = 8_000_000

Limit = Annotated[int, Query(ge=0, le=10_000)]
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data: blob:; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}


def _build_response(content: object, status_code: int = 200) -> Response:
    return Response(msgspec.json.encode(content, enc_hook=str), status_code, media_type="application/json")


def _build_error_handler(status_code: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def handle_error(_: Request, error: Exception) -> Response:
        return _build_response({"detail": str(error)}, status_code)

    return handle_error


async def _read_body[T](request: Request, decoder: msgspec.json.Decoder[T]) -> tuple[T, bytes]:
    """Return the body of `request`, as `decoder` decodes it and as bytes."""
    chunks, byte_count = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (byte_count := byte_count + len(chunk)) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body exceeds {MAX_BODY_BYTES:,} bytes. Split it into several requests.")
    try:
        return decoder.decode(body := b"".join(chunks)), body
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(str(error)) from None


def _describe_body(body_type: type) -> dict[str, object]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{body_type.__name__}"}}}}


def create_app(batcher: RequestBatcher, token: str | None = None) -> AuthMiddleware:
    """Return the ASGI application of `batcher`, which requires `token` unless that is None.

    Each handler that uses the runtime is a coroutine, so that all of them run on one thread.
    """
    lifespan = batcher.manage_lifespan
    app = FastAPI(title="Driftline", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    for error_type, status_code in ((InputError, 422), (ClientDisconnect, 400), (JournalWriteError, 503)):
        app.add_exception_handler(error_type, _build_error_handler(status_code))
    _add_command_routes(app, batcher)
    _add_query_routes(app, batcher)
    _add_page_routes(app)
    schemas = msgspec.json.schema_components([Rows, Labels, Answers], ref_template="#/components/schemas/{name}")[1]
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(schemas)
    app.openapi()["paths"]["/v1/predict"] = {
        "post": {
            "summary": "Predict",
            "description": "Predict rows. An id that is still stored gets its first prediction again, and counts once.",
            "parameters": [{"name": "probabilities", "in": "query", "schema": {"type": "boolean"}}],
            "requestBody": _describe_body(Rows),
            "responses": {"200": {"description": "A prediction for each row, in order", **_describe_body(Answers)}},
        }
    }
    return AuthMiddleware(app, token)


def _add_command_routes(app: FastAPI, batcher: RequestBatcher) -> None:
    row_decoder, label_decoder = msgspec.json.Decoder(Rows), msgspec.json.Decoder(Labels)

    async def predict_rows(request: Request) -> Response:
        content, body = await _read_body(request, row_decoder)
        flag = request.scope["query_string"] and request.query_params.get("probabilities")
        return _build_response(Answers(await batcher.enqueue_rows(content.rows, body, flag in ("true", "1"))))

    app.add_route("/v1/predict", predict_rows, ["POST"])  # FastAPI's own wrapper would take as long as a prediction

    @app.post("/v1/labels", name="label", openapi_extra={"requestBody": _describe_body(Labels)})
    async def add_labels(request: Request) -> Response:
        """Add labels, at any time and in any order. The response has the outcome of each."""
        content, body = await _read_body(request, label_decoder)
        receipt = batcher.apply_command(AddLabels(content.labels, body))
        return _build_response({**receipt.counts, "outcomes": receipt.outcomes})


def _add_query_routes(app: FastAPI, batcher: RequestBatcher) -> None:
    runtime, registry = batcher.runtime, prometheus_client.CollectorRegistry()
    registry.register(MetricsCollector(runtime))
    prometheus_client.ProcessCollector(registry=registry)

    @app.get("/v1/requests", name="requests")
    async def list_requests(limit: Limit = 100) -> Response:
        """List up to `limit` open label requests, oldest first."""
        if runtime.monitor.engine.has_due_requests:
            batcher.apply_command(CloseWindow())
        monitor = runtime.monitor
        return _build_response({"requests": monitor.requests(limit), "open": monitor.counts["open_requests"]})

    @app.get("/v1/events", name="events")
    async def list_events(limit: Limit = 100, after: int = -1) -> Response:
        """List the latest `limit` events after the row `after`, oldest first."""
        events = [event for event in runtime.monitor.events if event.row > after]
        return _build_response({"events": events[max(0, len(events) - limit) :]})

    @app.get("/v1/status", name="current_status")
    async def get_status() -> Response:
        """Return the counts and the estimated metrics."""
        return _build_response(build_status(runtime))

    @app.get("/view", include_in_schema=False)
    async def get_view() -> Response:
        return _build_response(build_view(runtime.monitor))

    @app.get("/healthz", name="health")
    async def get_health() -> Response:
        return _build_response({"status": "ok"})

    @app.get("/metrics", name="metrics", response_class=Response)
    async def get_metrics() -> Response:
        """Return the metrics in Prometheus's text format."""
        return Response(prometheus_client.generate_latest(registry), media_type=prometheus_client.CONTENT_TYPE_LATEST)


def _read_asset(package: str, name: str) -> str:
    return (files(f"driftline.{package}") / "assets" / name).read_text(encoding="utf-8")


def _add_page_routes(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def get_page() -> Response:
        html = _read_asset("service", "live.html").replace("/* report styles */", _read_asset("report", "page.css"))
        return Response(html, media_type="text/html", headers=_PAGE_HEADERS)

    @app.get("/live.js", include_in_schema=False)
    def get_script() -> Response:
        return Response(f"{read_chart_script()}\n{_read_asset('service', 'live.js')}", media_type="text/javascript")
