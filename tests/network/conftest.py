import pytest

from namespaces import Network
from network.support import Studio


@pytest.fixture
def network():
    with Network() as network:
        yield network


@pytest.fixture(scope="module")
def studio():
    with Network() as network:
        yield Studio(network)
