import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etude.episodes.results import data_in, reports_error

data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "result",
    [
        "Error: user not found",
        "Error executing query: Unknown column 'x'",
        "ERROR 1064: syntax",
        "TimeoutError: no reply",
        "Traceback (most recent call last):\n  ...",
        "Exit code 2\nno such file",
        "错误：订单不存在",
        "Tool execution was not approved.",
        "User rejected the tool call for `refund_item` with reason: too much",
        "The user doesn't want to proceed with this tool use.",
        '{"error": "not found"}',
        '{"error": {"code": 404}}',
        "{'success': False, 'message': 'no'}",
        '{"ok": false}',
        '{"status": "error", "message": "no"}',
        '{"stdout": "", "exit_code": 1}',
    ],
)
def test_a_result_that_reports_an_error_is_a_failed_call(result):
    assert reports_error(result)


@pytest.mark.parametrize(
    "result",
    [
        "",
        "Errors fell by half last week",
        "Error rates are normal",
        "No error was found",
        "Exit code 0",
        '{"error": null, "rows": []}',
        '{"errors": 3, "window": "1h"}',
        '{"id": 7, "status": "failed", "error": "out of memory"}',
        '{"job_id": "j7", "status": "failed", "error": "out of memory"}',
        '[{"level": "error"}]',
    ],
)
def test_a_result_that_is_only_about_errors_is_not(result):
    assert not reports_error(result)


@pytest.mark.slow
@given(st.lists(data) | st.dictionaries(st.text(), data))
def test_json_and_python_literals_give_the_same_data(value):
    assert data_in(json.dumps(value)) == data_in(repr(value)) == value


def test_database_rows_are_read_without_running_anything():
    rows = "[(1, Decimal('2.50'), datetime.date(2026, 1, 2), open('made', 'w'))]"
    assert data_in(rows) == [[1, 2.5, "datetime.date(2026, 1, 2)", "open('made', 'w')"]]


@pytest.mark.parametrize("text", ["[" * 5000, "[" * 80 + "]" * 80, "[Decimal([])]", "{1, 2}"])
def test_what_is_not_plain_data_stays_text(text):
    assert data_in(text) == text
