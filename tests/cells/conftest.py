import pytest
from making import untrained

from music_transformer import Composer


@pytest.fixture(scope="session")
def beginner():
    """An untrained model of cells, which tries everything that the rules let through."""
    return Composer(untrained(tokenizer="cells", layers=1), engine="torch")


@pytest.fixture(scope="session")
def band():
    return Composer.load("band")
