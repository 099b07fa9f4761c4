"""One of everything that has an id in a path."""

from tests.support import load, process, save, wait_until

GRAPH = process(save(load("scenes", bands=["B08"], temporal_extent=["2024-03-01", "2024-03-02"])))


def make_things(connection):
    """Their ids, by the name of the path's parameter."""
    job = connection.create_job(GRAPH, title="A title").start()
    connection.put("/process_graphs/stored", json=GRAPH)
    wait_until(lambda: job.status() == "finished")
    return {"collection_id": "scenes", "job_id": job.job_id, "process_graph_id": "stored"}
