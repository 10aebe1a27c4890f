"""What all tests share: repeatable hypothesis runs, data, a browser and a Kafka broker."""

import os
import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from tests.broker import NoBrokerError, running_broker

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],  # a first call may compile the loops
)
settings.load_profile("repeatable")


def pytest_configure(config):
    """Keep every S3 client on loopback: off the developer's account and the metadata service."""
    refusing, environment = socket.socket(), pytest.MonkeyPatch()
    refusing.bind(("127.0.0.1", 0))
    config.add_cleanup(refusing.close)
    config.add_cleanup(environment.undo)
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        environment.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "FSSPEC_CONFIG_DIR"):
        environment.setenv(name, f"{os.devnull}/none")
    environment.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}")
    environment.setenv("AWS_EC2_METADATA_DISABLED", "true")
    environment.setenv("AWS_DEFAULT_REGION", "us-east-1")
    environment.setenv("no_proxy", "127.0.0.1,localhost")


def fail_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"With CI=true nothing may be skipped. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    folder = os.environ.get("STREAM_NB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STREAM_NB_DATA does not name the folder of real data sets.")
    return Path(folder).resolve()


@pytest.fixture(scope="module")  # while playwright runs, other tests could start no event loop
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture(scope="session")
def shared_broker():
    try:
        with running_broker() as broker:
            yield broker
    except NoBrokerError as error:
        pytest.skip(str(error))


@pytest.fixture
def broker(shared_broker):
    """A running broker. A test may stop it: the next one finds it started again."""
    shared_broker.start()
    return shared_broker


@pytest.fixture
def new_topic(broker):
    """`new_topic(partitions=3)` makes an empty topic, with a `url` and a `produce` method."""
    return broker.create_topic
