import pytest

from etude.text.tokens import estimate_tokens


@pytest.mark.parametrize(
    ("text", "tokens"), [("", 0), ("an order", 2), ("退款", 6), ("\ud800", 3), ("order 退", 5)]
)
def test_a_character_outside_ascii_counts_as_its_bytes(text, tokens):
    assert estimate_tokens(text) == tokens
