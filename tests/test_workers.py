"""No worker hangs on what it inherits, or outlives its parent."""

import gc
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from making import CLEAN, ROOT, small_config

from music_transformer import MusicTransformerError, read_midi
from music_transformer.config import Config, TokenizerConfig
from music_transformer.datasets.readers import Packed, read_all
from music_transformer.datasets.sources import Entry
from music_transformer.training.loader import load_batches

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only forked workers inherit anything"
)


@dataclass
class FakeBatches:
    """One batch, after which the worker calls `then`."""

    config: Config
    then: object = int

    def after(self, *_):
        gc.collect()
        yield {"place": np.zeros(1)}
        self.then()

    def expand(self, batch, _):
        return batch


def collect_and_read():
    gc.collect()
    return read_midi(CLEAN)


def run_readers():
    entries = [Entry("a", (), collect_and_read)]
    assert isinstance(next(read_all(entries, TokenizerConfig(), 2)), Packed)


def run_loader(**options):
    batches = FakeBatches(small_config(training={"workers": 1}), **options)
    loader = load_batches(batches, torch.device("cpu"))
    assert "place" in next(loader)
    loader.close()


@pytest.mark.parametrize("run", [run_readers, run_loader])
def test_a_worker_never_finalises_its_parents_garbage(run, tmp_path):
    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    gc.disable()
    try:
        Cycle()
        run()
    finally:
        gc.enable()
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]


def test_a_batch_worker_that_is_stuck_is_ended(monkeypatch):
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.2)
    before = set(multiprocessing.active_children())
    run_loader(then=lambda: time.sleep(60))
    assert set(multiprocessing.active_children()) <= before


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_reader_that_is_killed_gives_one_line():
    with pytest.raises(MusicTransformerError, match="was killed"):
        list(read_all([Entry("a", (), die)], TokenizerConfig(), 2))


PARENT = """
import sys, time
from music_transformer.config import TokenizerConfig
from music_transformer.datasets.readers import read_all
from music_transformer.datasets.sources import Entry

def stuck():
    print("reading", flush=True)
    exec(sys.argv[2])

sys.platform = sys.argv[1]
next(read_all([Entry("a", (), stuck)], TokenizerConfig(), 2))
"""
HOLDING_THE_GIL = "import ctypes; ctypes.PyDLL(None).sleep(60)"


@pytest.mark.parametrize(
    ("platform", "work"), [(sys.platform, HOLDING_THE_GIL), ("other", "time.sleep(60)")]
)
def test_readers_end_when_their_parent_is_killed(platform, work):
    line = [sys.executable, "-c", PARENT, platform, work]
    with subprocess.Popen(line, cwd=ROOT, stdout=subprocess.PIPE, bufsize=0) as parent:
        assert parent.stdout.readline() == b"reading\n"
        parent.kill()
        # The pipe ends when the last process that inherited it does.
        assert select.select([parent.stdout], [], [], 20)[0] and parent.stdout.read() == b""
