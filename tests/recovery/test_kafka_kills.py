"""The consumer and the broker, killed under load: once each, or with SOAK=1 ten times each."""

import itertools
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support.commands import COMMAND, wait_until
from support.requirements import IS_SOAK_RUN
from support.streams import generate_mixed_stream

import driftline as dl
from driftline.learners.tree.memory import view_header

FRAME, LABELS = generate_mixed_stream(4000, flip_row=2000)
ROWS = FRAME.fill_nan(None).to_dicts()


def test_every_row_and_label_is_applied_exactly_once_across_kills(kafka, tmp_path):
    kafka.create_topic("rows", 3)
    kafka.create_topic("labels", 2)
    checkpoint_path, stop, generator = tmp_path / "monitor.dl", threading.Event(), random.Random(0)
    command = [*COMMAND, "consume", "--state", str(tmp_path), "--brokers", kafka.address]
    command += ["--rows", "rows", "--labels", "labels", "--model", "hoeffding-tree", "--checkpoint-every", "1500"]

    def send_load():
        for start in itertools.count(0, 400):
            if stop.is_set():
                return start
            indices = range(start, start + 400)
            batches = [
                ("rows", [(str(index), {"features": ROWS[index % 4000]}) for index in indices]),
                ("labels", [(str(index), {"label": LABELS[index % 4000]}) for index in indices]),
            ]
            for batch in batches[:: 1 if start % 800 else -1]:  # half of the labels precede their rows
                kafka.produce_messages(*batch)
            time.sleep(0.1)

    def get_checkpoint_time():
        assert consumer.poll() is None
        assert not sender.done()
        return checkpoint_path.exists() and checkpoint_path.stat().st_mtime_ns

    def wait_for_checkpoint():
        previous_time = get_checkpoint_time()
        wait_until(lambda: get_checkpoint_time() != previous_time, interval=0.01)

    def suspend_with_unsaved_rows():
        for _ in range(200):
            consumer.send_signal(signal.SIGSTOP)
            if len(dict(kafka.read_messages("rows.predictions"))) > dl.load(checkpoint_path).counts["predicted"]:
                return
            consumer.send_signal(signal.SIGCONT)
            time.sleep(0.3)
        raise TimeoutError("The consumer wrote no prediction after its checkpoint in 200 attempts.")

    consumer = subprocess.Popen(command)
    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send_load)
        try:
            for target in ["consumer", "broker"] * (10 if IS_SOAK_RUN else 1):
                wait_for_checkpoint()
                time.sleep(generator.random())
                if target == "broker":
                    kafka.kill()
                    kafka.start()
                else:
                    suspend_with_unsaved_rows()
                    consumer.kill()
                    consumer.wait()
                    consumer = subprocess.Popen(command)
            wait_for_checkpoint()  # the consumer has survived the broker's restart
            consumer.terminate()
            assert consumer.wait(60) == 0
        finally:
            stop.set()
            consumer.kill()
    row_count = sender.result()
    subprocess.run([*command, "--until-end"], check=True, timeout=120)

    monitor, predicted_ids = dl.load(checkpoint_path), [key for key, _ in kafka.read_messages("rows.predictions")]
    counts = monitor.counts
    print(f"{row_count:,} rows, and {len(predicted_ids) - row_count:,} predictions written again.")
    assert counts["predicted"] == counts["learned"] == row_count > 3000
    assert view_header(monitor.model.pools[0])["row_count"] == row_count
    assert counts["retried"] == counts["duplicate"] == counts["unknown"] == 0
    assert set(predicted_ids) == set(map(str, range(row_count)))
    assert len(predicted_ids) > row_count
    assert not kafka.read_messages("rows.dead-letters")
