from importlib.util import find_spec

import pytest

from admin_page.browser import chromium
from harness import Stack


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def blender():
    if not find_spec("bpy"):
        pytest.skip("bpy is not installed")
    with Stack() as stack:
        stack.start_daemon()
        yield stack.start_blender()
