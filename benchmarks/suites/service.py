"""`driftline serve`, with its journal enabled, against FastAPI handlers without a model."""

import contextlib
import itertools
import json
import re
import socket
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from benchmarks import markdown
from benchmarks.options import Options
from driftline import generators
from tests.support.server import Server

# Rows per request, concurrent clients, and requests per pass.
LOADS = {"1,000 rows": (1000, 1, 60), "1 row": (1, 1, 2000), "1 row, 16 clients": (1, 16, 4000)}
_ids = itertools.count()


class SocketClient:
    """A raw socket to the loopback `port`, which minimizes the client's share of the measured time."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))

    def receive_response(self) -> bytes:
        """Return the next HTTP response, which must have status 200."""
        data = self.socket.recv(1 << 20)
        assert data.startswith(b"HTTP/1.1 200"), data
        size = data.index(b"\r\n\r\n") + 4 + int(re.search(rb"content-length: (\d+)", data)[1])
        while len(data) < size:
            data += self.socket.recv(1 << 20)
        return data


def _generate_requests(path: str, rows: list[dict], size: int) -> Iterator[bytes]:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    features = itertools.cycle(rows)
    while True:
        body = json.dumps({"rows": [{"id": f"r{next(_ids)}", "features": next(features)} for _ in range(size)]})
        yield f"{head}{len(body)}\r\n\r\n{body}".encode()


def _measure_rate(port: int, path: str, rows: list[dict], size: int, client_count: int, request_count: int) -> float:
    requests = list(itertools.islice(_generate_requests(path, rows, size), request_count))
    clients, start = [SocketClient(port) for _ in range(client_count)], time.perf_counter()
    for index, request in enumerate(requests):
        if index >= client_count:
            clients[index % client_count].receive_response()
        clients[index % client_count].socket.sendall(request)
    for client in clients:
        client.receive_response()
    return size * request_count / (time.perf_counter() - start)


def _train_server(server: Server, rows: list[dict], labels: list[str], label_interval: int) -> None:
    client = server.create_client()
    for start in range(0, len(rows), 1000):
        ids = [f"r{next(_ids)}" for _ in rows[start : start + 1000]]
        client.predict_rows(ids, rows[start : start + 1000])
        client.send_labels(ids[::label_interval], labels[start : start + len(ids) : label_interval])


def _measure_latencies(rows: list[dict], labels: list[str]) -> tuple[float, float]:
    """Return the 99th percentile latency in milliseconds when idle, and during a rebuild including the model swap."""
    idle_latencies, rebuild_latencies = [], []
    with (
        tempfile.TemporaryDirectory() as state_directory,
        Server(state_directory, "--model", "periodic", "--window", len(rows)) as server,
    ):
        for version in range(4):
            _train_server(
                server,
                rows[: len(rows) - server.create_client().call_route("/v1/status")["rows"] % len(rows)],
                labels,
                1,
            )
            client, requests = SocketClient(server.port), _generate_requests("/v1/predict", rows, 1)

            def time_request(latencies: list[float], client: SocketClient = client, requests=requests) -> bytes:
                request, start = next(requests), time.perf_counter()
                client.socket.sendall(request)
                response = client.receive_response()
                latencies.append(1000 * (time.perf_counter() - start))
                return response

            while b'"version":%d' % version in time_request(rebuild_latencies if version else []):
                pass
            for _ in range(3000):
                time_request(idle_latencies)
    return float(np.quantile(idle_latencies, 0.99)), float(np.quantile(rebuild_latencies, 0.99))


def run_suite(options: Options) -> None:
    """Measure each server's throughput and the latency during rebuilds, with the pass count in `options`."""
    frame, classes = generators.random_tree(50_000).collect()
    rows, labels = frame.to_dicts(), classes.to_list()
    with contextlib.ExitStack() as stack:
        bare = stack.enter_context(Server("unused", command=("-m", "benchmarks.peers.bare_server")))
        endpoints = {"bare handler": (bare.port, "/v1/predict"), "bare handler with msgspec": (bare.port, "/msgspec")}
        endpoints["handler with Pydantic models"] = bare.port, "/pydantic"
        for model in ("auto", "hoeffding-tree"):
            server = stack.enter_context(Server(stack.enter_context(tempfile.TemporaryDirectory()), "--model", model))
            _train_server(server, rows, labels, 5)
            while server.create_client().call_route("/v1/status")["rebuilding"]:
                time.sleep(0.1)
            endpoints[model] = server.port, "/v1/predict"
        # Interleave the servers, so that machine load affects all alike.
        measurements = [
            [[_measure_rate(*endpoint, rows, *load) for endpoint in endpoints.values()] for load in LOADS.values()]
            for _ in range(3 * options.pass_count)
        ]
    rates = dict(zip(endpoints, len(measurements) / (1 / np.array(measurements)).sum(axis=0).T, strict=True))
    markdown.print_paragraph("## The HTTP service\n\nRows a second, for requests of ten-column rows.")
    markdown.print_table(["Server", *LOADS], [[name, *(f"{rate:,.0f}" for rate in row)] for name, row in rates.items()])
    idle_p99, rebuild_p99 = _measure_latencies(rows, labels)
    targets = [
        markdown.check_at_least(f"{model} over the bare handler, {load}", ratio, 0.5)
        for model in ("auto", "hoeffding-tree")
        for load, ratio in zip(LOADS, rates[model] / rates["bare handler"], strict=True)
    ]
    markdown.print_targets(
        [
            *targets,
            markdown.check_at_most(f"p99 in a rebuild over the idle {idle_p99:.2f} ms", rebuild_p99 / idle_p99, 3),
        ]
    )
