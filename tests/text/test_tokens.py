import pytest

from etude.text.tokens import base_tokens, estimate_tokens


@pytest.mark.parametrize(
    ("text", "tokens"), [("", 0), ("an order", 2), ("退款", 6), ("\ud800", 3), ("order 退", 5)]
)
def test_a_character_outside_ascii_counts_as_its_bytes(text, tokens):
    assert estimate_tokens(text) == tokens


def test_savings_count_no_more_than_four_characters_a_token():
    result = '{"id": 1042, "ok": true}'
    assert base_tokens(result) == 6 < estimate_tokens(result)
