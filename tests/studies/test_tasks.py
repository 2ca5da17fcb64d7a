import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

from gcstan.errors import GcstanError, ModelError
from gcstan.tasks import Failure, run_tasks


def troubled(log, task):
    """Task 2 raises, task 3 kills its process once, and task 4 does so every time."""
    with log.open("a") as file:
        file.write(f"{task}\n")
    if task == 4 or (task == 3 and log.read_text().split().count("3") == 1):
        os.kill(os.getpid(), signal.SIGKILL)
    return 12 // (task - 2)


def test_a_killed_process_loses_and_repeats_no_other_task(tmp_path):
    log = tmp_path / "log"
    outcomes = list(run_tasks(partial(troubled, log), range(8), workers=2))
    assert sorted(task for task, _ in outcomes) == list(range(8))
    results = dict(outcomes)
    assert results.pop(2).kind == "ZeroDivisionError"
    assert "died 3 times" in str(results.pop(4))
    assert results == {0: -6, 1: -12, 3: 12, 5: 4, 6: 3, 7: 2}
    assert Counter(log.read_text().split()) == Counter("01233444567")


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from gcstan.tasks import run_tasks\n"
        "from tqdm import tqdm\n"
        "power = 2\n"
        "print(sorted(run_tasks(lambda n: len(tqdm(range(n), disable=True))**power, [1, 2, 3], workers=2)))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[(1, 1), (2, 4), (3, 9)]\n", "")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_task_has_one_blas_thread(workers, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")

    def threads(_):
        return np.unique([pool["num_threads"] for pool in threadpool_info()]).tolist()

    assert dict(run_tasks(threads, [0, 1], workers=workers)) == {0: [1], 1: [1]}


def test_closing_ends_the_workers_at_once():
    running = run_tasks(lambda seconds: time.sleep(seconds) or os.getpid(), [0, 900, 900], workers=2)
    _, pid = next(running)
    running.close()
    assert not psutil.pid_exists(pid)


def test_a_result_that_cannot_travel_is_a_failure():
    outcomes = dict(run_tasks(lambda task: task or threading.Lock(), [0, 1], workers=2))
    assert isinstance(outcomes[0], Failure)
    assert outcomes[1] == 1


def test_no_tasks():
    assert list(run_tasks(abs, [], workers=2)) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "at least 1"),
        ({"workers": 1.5}, "whole number"),
        ({"workers": 2, "cluster": object()}, "not both"),
        ({"workers": 2}, "cannot be sent"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ModelError, match=cause):
        run_tasks(partial(max, threading.Lock()), [1, 2], **options)


def test_losing_the_cluster_stops_the_run_and_blames_no_task(dask_cluster):
    # A default client that is closed twice leaves Dask's scheduler set for the tests that follow.
    with pytest.importorskip("distributed").Client(dask_cluster, set_as_default=False) as client:
        running = run_tasks(time.sleep, [0, *[0.5] * 200], cluster=client)
        assert next(running)[1] is None
        client.close()
        with pytest.raises(GcstanError, match="cluster stopped"):
            for _, result in running:
                assert result is None
