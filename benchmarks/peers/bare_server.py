"""FastAPI handlers that parse the body and return constant predictions, with `driftline serve`'s Uvicorn settings."""

import socket
import sys

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

app = FastAPI()


def _build_predictions(body: dict) -> dict:
    return {"predictions": [{"id": row["id"], "prediction": "class1", "confidence": 0.5} for row in body["rows"]]}


@app.post("/v1/predict")
async def predict_with_json(request: Request) -> Response:
    """Parse `request` and encode the response with the standard `json` module."""
    return JSONResponse(_build_predictions(await request.json()))


class RequestRow(BaseModel):
    """One row of a request."""

    id: str
    features: dict[str, float | str | None]


class PredictRequest(BaseModel):
    """The body of a request."""

    rows: list[RequestRow]


@app.post("/pydantic")
async def predict_with_pydantic(body: PredictRequest):
    """Validate `body` with Pydantic models."""
    return {"predictions": [{"id": row.id, "prediction": "class1", "confidence": 0.5} for row in body.rows]}


@app.post("/msgspec")
async def predict_with_msgspec(request: Request) -> Response:
    """Parse `request` and encode the response with msgspec."""
    return Response(
        msgspec.json.encode(_build_predictions(msgspec.json.decode(await request.body()))),
        media_type="application/json",
    )


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)).run([listener])
