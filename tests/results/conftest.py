import pytest

from tests.results.made import made_fit, table


@pytest.fixture(scope="session")
def data():
    return table()


@pytest.fixture(scope="session")
def fit():
    return made_fit()
