"""The browser and the dashboard that the tests of the page share."""

import pytest
from browser import CHROMIUM, Browser
from dashboard import Dashboard


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    made = Browser(tmp_path_factory.mktemp("chromium"))
    yield made
    made.close()


@pytest.fixture
def page(chromium):
    """A test fails if a script threw or a request failed, unless it takes those errors out."""
    chromium.resize(1280, 800)
    chromium.prefer("light")
    chromium.errors.clear()
    yield chromium
    chromium.call("Page.navigate", url="about:blank")
    assert chromium.errors == []


@pytest.fixture
def web(daemon):
    with Dashboard("--dir", daemon.dir) as made:
        yield made
