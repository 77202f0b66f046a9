"""Reading a request by the wording of one whose call is known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etude.episodes.episode import Call
from etude.learn.programs.bindings import Wordings
from etude.verify.cases import parse_call, written


@pytest.mark.parametrize(
    ("known", "arguments", "request_", "found"),
    [
        ("Cancel order #1042.", {"id": 1042}, "Cancel order #7.", {"id": 7}),
        ("Cancel order 1042", {"id": 1042}, "Cancel order 7 and order 8", None),
        (
            "Pay Ann Lee 1,200",
            {"to": "Ann Lee", "sum": 1200},
            "Pay Bo 3.5",
            {"to": "Bo", "sum": 3.5},
        ),
        ("Refund the lamp", {"item": "lamp"}, "Refund the rug but not the lamp", None),
        ("Move 5 to 5", {"a": 5, "b": 5}, "Move 1 to 2", None),
        ("Send red box", {"a": "red", "b": "box"}, "Send dark red box", None),
        ("Ship it fast", {"days": 1}, "Ship it slowly", None),
        ("取消订单1042，谢谢", {"id": 1042}, "取消订单77，谢谢", {"id": 77}),
        ("给张三退款", {"name": "张三"}, "给李小龙退款", {"name": "李小龙"}),
    ],
)
def test_only_a_request_that_differs_in_its_values_is_read(known, arguments, request_, found):
    wordings = Wordings([])
    wordings.add(known, Call(name="f", arguments=arguments))
    call = wordings.call_for(request_)
    assert (call and call.arguments) == found


PLAIN = st.none() | st.booleans() | st.integers() | st.text()


@given(st.dictionaries(st.sampled_from("abc"), PLAIN | st.lists(PLAIN, max_size=3)))
def test_a_written_call_reads_back(arguments):
    call = Call(name="f", arguments=arguments)
    assert parse_call(written(call), {"f": "abc"}) == call


@pytest.mark.parametrize(
    "text", ["f(open('x'))", "g(1)", "f(1, a=2)", "f(1, 2)", "f(**{})", "a.f()", ""]
)
def test_anything_but_a_call_with_plain_values_is_refused(text):
    assert isinstance(parse_call(text, {"f": ["a"]}), str)
