import pytest

from farm.support import Farm


@pytest.fixture(scope="module")
def farm():
    with Farm() as farm:
        farm.start_daemon()
        yield farm
