import os

import pytest
import torch
from hypothesis import settings
from making import CASES, untrained

from music_transformer import Composer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Two workers run at once, and threads that outnumber the cores slow each other many times over.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """One for all of xdist's workers, so that each bundled model is exported once."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    os.environ["MUSIC_TRANSFORMER_CACHE"] = str(root / "cache")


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
