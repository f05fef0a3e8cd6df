from uuid import uuid4

from icuflow.tracking import paging
from icuflow.tracking.store import connect_client


def test_searches_return_every_page_of_every_group_of_experiments_newest_first(tracking, monkeypatch):
    monkeypatch.setattr(paging, "MAX_EXPERIMENTS_PER_SEARCH", 2)
    marker = uuid4().hex
    query = f"tags.marker = '{marker}'"
    with connect_client() as client:
        experiment_ids = [client.create_experiment(f"{marker}-{index}") for index in range(5)]
        for start_time in range(1, 11):
            client.create_run(experiment_ids[start_time * 3 % 5], start_time, {"marker": marker})
        assert len(list(paging.iter_pages(client.search_runs, experiment_ids, query, max_results=3))) == 10
        assert [run.info.start_time for run in paging.search_all_experiments(client, query)] == list(range(10, 0, -1))
