"""The HTTP service, through a real server."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import slow_base
from support.commands import run_command, wait_until
from support.models import build_test_model
from support.reference_replay import replay_rows
from support.server import Server
from support.streams import generate_mixed_stream

import driftline as dl

FRAME, LABELS = generate_mixed_stream(2000, flip_row=900)
ROWS = FRAME.fill_nan(None).to_dicts()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("state"), "--model", "naive-bayes", "--max-waiting", 3) as running:
        running.create_client().predict_rows(["first"], [{"size": 1.0, "proto": "tcp"}])
        yield running


@pytest.fixture
def fits(tmp_path, monkeypatch):
    return slow_base.FitController(tmp_path / "fits", monkeypatch)


def get_start_error(server, *options):
    return run_command("serve", *server.arguments, "--port", 0, *options, exit_code=2).stderr


def send_labelled_rows(client, start, stop, batch_size=50):
    """Predict and label the rows from `start` to `stop`, and return the set of model versions that predicted them."""
    versions = set()
    for first in range(start, stop, batch_size):
        ids, span = range(first, first + batch_size), slice(first, first + batch_size)
        versions |= {answer["version"] for answer in client.predict_rows(ids, ROWS[span])}
        client.send_labels(ids, LABELS[span])
    return versions


def is_rebuilding(client):
    return client.call_route("/v1/status")["rebuilding"]


def test_ordered_requests_match_a_replay_across_a_kill(tmp_path):
    model = build_test_model("auto", rebuild_cost=5)
    expected, _ = replay_rows(model, FRAME[:1600], LABELS[:1600], delay=30)
    with Server(tmp_path, "--window", 250, "--budget", 0, "--set", "rebuild_cost=5", "--sync-rebuilds") as server:
        client, predictions = server.create_client(), []
        for index in range(1600):
            predictions.append(client.predict_rows([index], [ROWS[index]])[0]["prediction"])
            if index >= 30:
                client.send_labels([index - 30], [LABELS[index - 30]])
            if index == 700:
                server.kill()
                client = server.start().create_client()
        status = client.call_route("/v1/status")
    assert predictions == expected
    assert status["rows"] == 1600
    assert status["labels"] == 1570
    assert status["version"] == model.version > 1


def test_retried_request_is_idempotent(server):
    client = server.create_client()
    before = client.call_route("/v1/status")
    first = client.predict_rows(["a", 7], ROWS[:2])
    assert client.send_labels(["a", "nobody"], ["high", "low"])["outcomes"] == ["learned", "unknown"]
    assert client.predict_rows(["a", 7], ROWS[:2]) == first
    assert client.send_labels(["a"], ["high"])["duplicate"] == 1
    after = client.call_route("/v1/status")
    assert after["rows"] - before["rows"] == 2
    assert after["labels"] - before["labels"] == 1
    assert after["budget"] == 0.01
    assert f"driftline_rows_total {float(after['rows'])}" in client.call_route("/metrics")
    body = {"rows": [{"id": "p", "features": {}}]}
    answer = client.call_route("/v1/predict?probabilities=true", body)["predictions"][0]
    assert answer["probabilities"][answer["prediction"]] == answer["confidence"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "b", "features": {"size": "large"}}, "rows[1], with the id 'b': Column 'size' is numeric"),
        ({"id": "b", "features": {"extra": "text"}}, "rows[1], with the id 'b': Column 'extra' is numeric"),
        ({"id": "b", "features": {"size": 10**400}}, "rows[1]"),
        ({"id": "b", "features": {"size": [1]}}, "rows[1].features"),
        ({"id": " ", "features": {"size": 1}, "time": []}, "rows[1].time"),
        ({"features": {}}, "`id` - at `$.rows[1]`"),
    ],
)
def test_invalid_row_is_identified_and_changes_no_state(server, row, message):
    client = server.create_client()
    before = client.call_route("/v1/status")
    status_code, content = client.send_request("/v1/predict", {"rows": [{"id": "good", "features": {"extra": 1}}, row]})
    assert status_code == 422
    assert message in content["detail"]
    assert client.call_route("/v1/status") == before


def test_foreign_origins_foreign_hosts_and_invalid_bodies_are_rejected(server):
    def get_status_code(*arguments, **headers):
        return server.create_client().send_request(*arguments, **headers)[0]

    body = {"labels": []}
    assert get_status_code("/v1/labels", body, Origin="http://elsewhere.invalid") == 403
    assert get_status_code("/v1/labels", body, **{"Content-Type": "text/plain"}) == 415
    assert get_status_code("/v1/status", Host="elsewhere.invalid") == 403
    assert get_status_code("/v1/labels", body, Origin=f"http://127.0.0.1:{server.port}") == 200
    assert get_status_code("/v1/predict", b" " * 8_000_001) == 413
    assert get_status_code("/v1/predict", b"{\xff") == 422
    assert get_status_code("/v1/events?limit=-1") == 422


def test_openapi_describes_the_bodies(server):
    document = server.create_client().call_route("/openapi.json")
    assert {"/v1/predict", "/v1/labels", "/v1/requests", "/v1/events", "/v1/status"} <= document["paths"].keys()
    assert document["components"]["schemas"]["Row"]["required"] == ["id", "features"]


def test_overload_rejects_whole_row_requests_and_no_label(server):
    before, barrier = server.create_client().call_route("/v1/status"), threading.Barrier(16)

    def send_requests(client_index):
        client, status_codes = server.create_client(), []
        for iteration in range(20):
            barrier.wait()
            ids = [f"{client_index}.{iteration}.{index}" for index in range(2)]
            body = {"rows": [{"id": id, "features": ROWS[0]} for id in ids]}
            status_codes.append(client.send_request("/v1/predict", body)[0])
            assert client.send_labels(ids, ["low"] * 2)["learned"] == (2 if status_codes[-1] == 200 else 0)
        return status_codes

    with ThreadPoolExecutor(16) as pool:
        status_codes = [code for codes in pool.map(send_requests, range(16)) for code in codes]
    assert set(status_codes) == {200, 429}
    assert server.create_client().call_route("/v1/status")["rows"] - before["rows"] == 2 * status_codes.count(200)


def test_second_server_on_a_state_directory_is_rejected(server):
    assert "Another server is using" in get_start_error(server)


def test_non_loopback_host_requires_a_token(tmp_path):
    # If the check failed, the missing checkpoint would still stop the command before it binds.
    server = Server(tmp_path / "new", "--resume", tmp_path / "missing.dl")
    assert "needs a token" in get_start_error(server, "--host", "0.0.0.0")
    assert not (tmp_path / "new").exists()


def test_token_is_required_and_a_resumed_model_predicts_at_once(tmp_path):
    (model := build_test_model("efdt")).learn(FRAME, LABELS)
    dl.save(model, tmp_path / "m.dl")
    with Server(tmp_path / "state", "--token", "sesame", "--resume", tmp_path / "m.dl") as server:
        paths = "/v1/status", "/view", "/metrics", "/healthz", "/"
        assert [server.create_client().send_request(path)[0] for path in paths] == [401, 401, 401, 200, 200]
        assert server.create_client(Authorization="Bearer guess").send_request("/v1/labels", {"labels": []})[0] == 401
        answers = server.create_client(Authorization="Bearer sesame").predict_rows(range(50), ROWS[:50])
        assert [answer["prediction"] for answer in answers] == model.predict(FRAME[:50]).tolist()
        server.terminate()
        assert dl.load(tmp_path / "state" / "monitor.dl").counts["predicted"] == 50
        assert "Leave --budget out" in get_start_error(server, "--budget", "0.5")


def test_resumed_model_accepts_a_repeated_reduce_option_and_rejects_another(tmp_path):
    dl.save(dl.NaiveBayes(reduce="subset:1"), tmp_path / "m.dl")
    with Server(tmp_path / "state", "--resume", tmp_path / "m.dl", "--reduce", "subset:1") as server:
        server.kill()
        server.start()
    assert "it has --reduce subset:1" in get_start_error(server, "--reduce", "pca:1")


def test_predictions_continue_during_a_rebuild_and_recovery_installs_it_without_a_fit(tmp_path, fits):
    def get_outputs(client):
        return client.predict_rows(range(401), ROWS[:401]), *map(client.call_route, ("/v1/events", "/v1/requests"))

    with Server(tmp_path / "state", *slow_base.OPTIONS) as server:
        client = server.create_client()
        assert send_labelled_rows(client, 0, 400) == {0}
        assert is_rebuilding(client)
        fits.release_fits()
        wait_until(lambda: not is_rebuilding(client))
        assert client.predict_rows([400], [ROWS[400]])[0]["version"] == 1
        outputs = get_outputs(client)
        server.kill()
        assert get_outputs(server.start().create_client()) == outputs
    assert outputs[1]["events"][0]["row"] == 400
    assert len(fits.list_process_ids()) == 1


def test_sync_rebuilds_fit_in_the_server_process(tmp_path, fits):
    fits.release_fits()
    with Server(tmp_path / "state", *slow_base.OPTIONS, "--sync-rebuilds") as server:
        assert send_labelled_rows(server.create_client(), 0, 300) == {0, 1}
        assert fits.list_process_ids() == [server.process.pid]


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stop_during_a_fit_ends_the_worker_and_a_restart_finishes_the_rebuild(tmp_path, fits, stop_signal):
    with Server(tmp_path / "state", *slow_base.OPTIONS, "--background-rebuilds") as server:
        send_labelled_rows(server.create_client(), 0, 300)
        (worker_id,) = wait_until(fits.list_process_ids)
        server.process.send_signal(stop_signal)
        server.process.wait(30)
        wait_until(lambda: not slow_base.is_running(worker_id), timeout=30)
        fits.release_fits()
        status = server.start().create_client().call_route("/v1/status")
    assert status["rows"] == 300
    assert status["version"] == 1


def test_crashed_worker_fails_one_rebuild_and_is_replaced(tmp_path, fits):
    with Server(tmp_path / "state", *slow_base.OPTIONS) as server:
        send_labelled_rows(server.create_client(), 0, 300)
        os.kill(wait_until(fits.list_process_ids)[0], signal.SIGKILL)
        client = server.create_client()  # the wait may have exceeded the keep-alive timeout
        wait_until(lambda: not is_rebuilding(client))
        fits.release_fits()
        send_labelled_rows(client, 300, 550)
        wait_until(lambda: not is_rebuilding(client))
        events = client.call_route("/v1/events")["events"]
        server.kill()
        assert server.start().create_client().call_route("/v1/events")["events"] == events
    assert "the training process terminated unexpectedly" in events[0]["message"]
    assert [event["kind"] for event in events] == ["notice", "first fit"]


def test_page_labels_a_requested_row_with_a_new_class_that_the_model_then_predicts(browser, tmp_path):
    outlier, errors = {"size": 40.0, "noise": 0.0, "proto": "<img src=x>"}, []
    with Server(tmp_path, "--budget", 1, "--window", 250, "--token", "sesame") as server:
        client = server.create_client(Authorization="Bearer sesame")
        send_labelled_rows(client, 0, 600, batch_size=100)
        client.predict_rows([f"odd{index}" for index in range(5)], [outlier] * 5)
        page = browser.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: f"//127.0.0.1:{server.port}/" in request.url or errors.append(request.url))
        page.goto(f"http://127.0.0.1:{server.port}/")
        page.get_by_label("Token").fill("sesame")
        page.keyboard.press("Enter")
        page.wait_for_selector("body[data-drawn]")
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        assert "<img src=x>" in page.inner_text("#features")
        assert "Error over time" in page.inner_text("#charts")
        page.keyboard.press("n")
        page.keyboard.type("<b>worm</b>\n")
        page.get_by_role("button", name="<b>worm</b>").wait_for()
        page.keyboard.press("1")
        page.get_by_text("Row odd1 is").wait_for()
        for key in "u3333":
            page.keyboard.press(key)
        page.get_by_text("No row is waiting").wait_for()
        assert "new class '<b>worm</b>'" in page.inner_text("#events")
        page.close()
        client = server.create_client(Authorization="Bearer sesame")
        assert client.predict_rows(["next"], [outlier])[0]["prediction"] == "<b>worm</b>"
        assert client.call_route("/v1/status")["corrected"] == 1
        assert not errors
