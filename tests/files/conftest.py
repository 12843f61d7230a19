import pytest

from cardwatch.simulate.traffic import Simulator
from tests.support.runs import Runs


@pytest.fixture
def run(tmp_path):
    return Runs(tmp_path)


@pytest.fixture(scope="session")
def traffic():
    """Simulated transactions with an `is_fraud` column, their late labels, and the customers' profiles."""
    simulator = Simulator(300, 5)
    return *simulator.take(40), simulator.profiles
