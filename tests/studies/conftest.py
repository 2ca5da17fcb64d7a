from pathlib import Path

import pytest


@pytest.fixture
def dask_cluster(monkeypatch):
    """A real scheduler and two worker processes, on loopback only."""
    distributed = pytest.importorskip("distributed")
    # Workers must find the test modules, whose functions travel by name.
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
    ) as cluster:
        yield cluster
