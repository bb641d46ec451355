"""The worker's process imports this file, so it imports nothing heavy."""

import os
import time

import pytest

from music_transformer.config import require
from music_transformer.studio.worker import Job, Worker


def process_id(progress):
    return os.getpid()


def refusing(progress):
    require(False, "no such bar")


def dying(progress):
    os._exit(1)


def reporting_for_ever(progress):
    while True:
        progress(0.5)
        time.sleep(0.01)


def silent_for_ever(progress):
    progress(0.5)
    time.sleep(3600)


def run(worker, function):
    job, results = Job(""), []
    worker.submit(job, function, results.append).result()
    return job, results


@pytest.mark.parametrize(
    ("kills", "endless"), [(False, reporting_for_ever), (True, silent_for_ever)]
)
def test_running_and_waiting_jobs_are_cancelled_and_the_next_one_runs(kills, endless):
    worker, running, waiting, results = Worker(kills), Job(""), Job(""), []
    _, before = run(worker, process_id)
    worker.submit(running, endless, results.append)
    worker.submit(waiting, process_id, results.append)
    while not running.progress:
        time.sleep(0.01)
    assert (running.state, waiting.state) == ("running", "waiting")
    waiting.cancel()
    running.cancel()
    job, after = run(worker, process_id)
    worker.close()
    assert (running.state, waiting.state, job.state) == ("cancelled", "cancelled", "done")
    assert not results and (before != after) == kills


def test_a_refusal_or_a_dead_process_fails_only_its_own_job():
    worker = Worker()
    refused, died, done = (run(worker, each)[0] for each in (refusing, dying, process_id))
    worker.close()
    assert (refused.state, refused.error) == ("failed", "no such bar")
    assert died.state == "failed" and "stopped halfway" in died.error
    assert done.state == "done"
