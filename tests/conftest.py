import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from hypothesis import settings
from making import CASES, groove_bytes, untrained

from music_transformer import Composer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Two workers run at once, and threads that outnumber the cores slow each other many times over.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_configure(config):
    """A new cache for the run, set before any test's imports and inherited by xdist's workers.

    Compiled loops are named after their source, so they are safe to keep from run to run.
    """
    if hasattr(config, "workerinput"):
        return
    cache = TemporaryDirectory(prefix="music-transformer-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    os.environ["MUSIC_TRANSFORMER_CACHE"] = cache.name
    if hasattr(config, "cache"):
        with suppress(OSError):  # Windows may not allow links
            Path(cache.name, "compiled").symlink_to(config.cache.mkdir("compiled"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def novice():
    """An untrained model, which tries everything that the rules let through."""
    return Composer(untrained(), engine="torch")


@pytest.fixture(scope="session")
def songs(tmp_path_factory):
    """A folder of five different pieces."""
    folder = tmp_path_factory.mktemp("songs")
    for name in ("pedal", "metre_3_4", "triplets", "long_rest", "pickup_bar"):
        (folder / f"{name}.mid").write_bytes((CASES / "valid" / f"{name}.mid").read_bytes())
    return folder


@pytest.fixture(scope="session")
def grooves(tmp_path_factory):
    """A folder of five different songs for a band."""
    folder = tmp_path_factory.mktemp("grooves")
    for seed in range(5):
        (folder / f"{seed}.mid").write_bytes(groove_bytes(seed))
    return folder
