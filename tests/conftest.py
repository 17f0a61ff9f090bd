"""Fixtures for external components: the reference data, a Kafka broker and a headless browser."""

import importlib.util
import shutil

import pytest
from support.requirements import REFERENCE_DATA, require_component
lazy from playwright.sync_api import sync_playwright

from scripts.components import Broker, is_kafka_installed


@pytest.fixture(scope="session")
def reference_data():
    require_component(REFERENCE_DATA.is_dir(), "the reference data is not in ../shared/data")
    return REFERENCE_DATA


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    require_component(importlib.util.find_spec("confluent_kafka"), "confluent-kafka is not installed")
    require_component(is_kafka_installed(), "Kafka or Java is not installed: run `make components`")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="module")  # not the session: Playwright runs an event loop until it is closed
def browser():
    chromium = shutil.which("chromium")
    require_component(chromium, "Chromium is not installed")
    require_component(importlib.util.find_spec("playwright"), "Playwright is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Yield a function that opens an HTML file and waits for its charts; fail on a console error or a request."""
    context, errors = browser.new_context(offline=True), []

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))
        page.goto(path.as_uri())
        page.frames[-1].wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    context.close()
    assert not errors
