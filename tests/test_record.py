import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from lineo.record import as_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(max_examples=30)
@given(VALUES)
@example(["\udc80", {"\ud800": 1}])
@example([2**70, 1e22, -0.0, 1.0, 5e-324, float("nan"), float("-inf")])
@example(json.loads("[" * 400 + "]" * 400))
def test_json_is_ascii_and_reads_back_the_same(value):
    assert as_json(value).isascii()
    assert json.dumps(json.loads(as_json(value))) == json.dumps(value)
