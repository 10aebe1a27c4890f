import pytest

from tests.server.records import KINDS, ORDERS
from tests.server.running import running


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`serve --learn`, for tests that leave its 400 orders as they are."""
    model = tmp_path_factory.mktemp("trained") / "model"
    with running("serve", "--learn", "--label", "y", *KINDS, "--model", model) as server:
        assert server.answer("/learn", ORDERS)["learned"] == len(ORDERS)
        server.model = model
        yield server
        assert server.answer("/status")["records"] == len(ORDERS)
