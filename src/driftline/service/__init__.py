"""The HTTP transport of a `DurableRuntime`: its routes, its access control and its page."""

from driftline.errors import require_extra

with require_extra("serve"):
    import fastapi  # noqa: F401
    import filelock  # noqa: F401
    import prometheus_client  # noqa: F401
    import uvicorn  # noqa: F401
