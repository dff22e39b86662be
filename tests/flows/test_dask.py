import json
from collections import Counter

import pytest
from distributed import Client, LocalCluster

from tests.chat import call, cancellation


@pytest.mark.usefixtures("prefect_api")
def test_two_dask_workers_give_the_verdicts_of_threads_and_let_go_of_the_store(project, postgres_url):
    database = f'database = "{postgres_url}"\n'
    project.configure(top=database)
    project.add(*map(cancellation, range(20)))
    project.models["new"] = lambda request: (
        len(request["messages"]) == 4 and "A107" in str(request["messages"][1]) and call("cancel", order="Z9")
    )
    on_threads = {result.session_id: result.verdict for result in project.run().results}
    assert Counter(on_threads.values()) == {"pass": 19, "fail": 1}
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "preload": ["rehearing_cli.project_path"]}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        project.configure(top=f'{database}dask = "{cluster.scheduler_address}"')
        done = project.cli("run", "--target", "new", "--all", "--json")
        assert done.returncode == 1, done.stderr
        assert {result["session_id"]: result["verdict"] for result in json.loads(done.stdout)["results"]} == on_threads
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert project.sql(others) == [(0,)]
