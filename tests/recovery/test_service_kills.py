"""The service, killed under load. `make soak` sets SOAK=1 for twenty kills, and for the check of memory and disk."""

import http.client
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.commands import wait_until
from support.requirements import IS_SOAK_RUN
from support.server import Server
from support.streams import generate_mixed_stream

import driftline as dl

FRAME, LABELS = generate_mixed_stream(4000, flip_row=2000)
ROWS = FRAME.fill_nan(None).to_dicts()


def retry_request(send, *arguments):
    for _ in range(3000):
        try:
            return send(*arguments)
        except OSError, http.client.HTTPException:
            time.sleep(0.05)
    raise TimeoutError("The server did not accept a connection in 3,000 attempts.")


def test_every_acknowledged_label_is_learned_exactly_once_across_kills(tmp_path):
    options = "--window", 500, "--set", "rebuild_cost=0", "--checkpoint-every", 2000
    server, stop, generator = Server(tmp_path, *options), threading.Event(), random.Random(0)

    def send_load(client_index):
        client, acknowledged = server.create_client(), []
        for iteration in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            start, ids = iteration * 20 % 4000, [f"{client_index}.{iteration}.{index}" for index in range(20)]
            retry_request(client.predict_rows, ids, ROWS[start : start + 20])
            assert not retry_request(client.send_labels, ids, LABELS[start : start + 20])["unknown"]
            acknowledged += zip(ids, LABELS[start : start + 20], strict=True)
            time.sleep(0.01)
        return acknowledged

    # The kills fall during a rebuild, during a checkpoint, and at a random time.
    kill_conditions = itertools.cycle(
        [lambda: observer.call_route("/v1/status")["rebuilding"], lambda: any(tmp_path.glob(".*.part")), lambda: True]
    )
    with server, ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(send_load, client_index) for client_index in range(4)]
        try:
            for condition in itertools.islice(kill_conditions, 20 if IS_SOAK_RUN else 2):
                observer = server.create_client()
                observer.call_route("/healthz")
                time.sleep(generator.random())
                wait_until(condition, interval=0)
                server.kill()
                server.start()
        finally:
            stop.set()
        acknowledged = [pair for future in futures for pair in future.result()]
        server.kill()
        client = server.start().create_client()
        status = client.call_route("/v1/status")
        assert status["rows"] == status["labels"] == len(acknowledged) > 2000
        for pairs in itertools.batched(acknowledged, 5000, strict=False):
            assert set(client.send_labels(*zip(*pairs, strict=True))["outcomes"]) == {"duplicate"}
    forest = dl.load(tmp_path / "monitor.dl").model.export_state().companion
    assert forest.trees[0].header.row_count[0] == len(acknowledged)


@pytest.mark.skipif(not IS_SOAK_RUN, reason="it runs in make soak")
def test_memory_and_state_directory_size_are_bounded(tmp_path):
    page_counts, disk_bytes = [], []
    with Server(tmp_path, "--pending-bytes", 20_000_000) as server:
        client = server.create_client()
        for iteration in range(4000):
            start, ids = iteration % 4 * 1000, range(iteration * 1000, (iteration + 1) * 1000)
            client.predict_rows(ids, ROWS[start : start + 1000])
            client.send_labels(ids[::10], LABELS[start : start + 1000 : 10])
            page_counts.append(int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]))
            disk_bytes.append(sum(path.stat().st_size for path in tmp_path.glob("[!.]*")))
    peaks = [list(map(max, itertools.batched(sizes, 1000, strict=True))) for sizes in (page_counts, disk_bytes)]
    print("Peak pages of memory, then bytes on disk, in each million rows:", peaks)
    for *_, previous, last in peaks:
        assert last < 1.15 * previous
