"""Generated requests, valid and not, get no 5xx, and the answers fit the document."""

import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.server.records import ORDERS
from tests.server.running import running

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
QUICKLY = settings(max_examples=25, suppress_health_check=list(HealthCheck))

_PLAIN = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
)
_VALUES = st.recursive(
    _PLAIN,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
# The document cannot name a model's fields, so schemathesis alone would seldom reach the model.
RECORDS = st.dictionaries(st.sampled_from([*ORDERS[0], "Amount", "note.a", ""]), _VALUES)


def test_schemathesis_finds_no_fault(tmp_path):
    with running("serve", "--learn", "--label", "y", "--model", tmp_path) as server:
        server.answer("/learn", ORDERS)
        schema = schemathesis.openapi.from_dict(server.answer("/openapi.json"))
        operations = [result.ok() for result in schema.get_all_operations()]
        assert len(operations) == 12
        for operation in operations:
            cases = st.one_of(
                operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
            )
            if operation.path in ("/predict", "/learn"):
                bodies = RECORDS | st.lists(RECORDS, max_size=3)
                _call(bodies.map(lambda body, op=operation: op.Case(body=body)), server)
            _call(cases, server)


def _call(cases, server):
    @QUICKLY
    @given(cases)
    def call(case):
        case.call_and_validate(base_url=server.url, checks=CHECKS, timeout=server.timeout.read)

    call()
