import re
from pathlib import Path

import pytest

import etude
from etude.text import lexicon
from etude.text.stemming import search_stem, singular, uninflected

KEY = re.compile(r"""\b(?:text|word_set|pattern|regex|table)\(\s*["']([a-z_]+\.[a-z_]+)["']""")


def test_every_key_in_the_source_is_in_a_lexicon():
    sources = [
        path.read_text(encoding="utf-8") for path in Path(etude.__file__).parent.rglob("*.py")
    ]
    keys = [key.split(".") for source in sources for key in KEY.findall(source)]
    assert keys
    assert [(section, name) for section, name in keys if name not in lexicon.table(section)] == []


def test_a_missing_entry_is_an_error_and_not_a_pattern_that_matches_everything():
    with pytest.raises(KeyError, match="misspelt"):
        lexicon.regex("negation.misspelt")


def test_a_reference_is_to_the_entry_of_the_same_language():
    heading = lexicon.regex("negation.heading")
    assert heading.search("never push") and heading.search("禁止推送")
    assert not heading.search("pushing")
    assert "never" not in lexicon.pattern("negation.heading", "zh")


def test_each_phrase_is_in_both_languages_with_the_same_fields():
    def fields(sample):
        return {
            key: re.findall(r"{\w*}", form) for key, form in lexicon.phrases_like(sample).items()
        }

    assert fields("refund") == fields("退款")
    assert lexicon.phrases_like("退款")["what_is"].format("金额") == "金额是什么？"


def test_the_stem_for_matching_keeps_the_tense():
    assert [singular(word) for word in ("refunds", "refunded")] == ["refund", "refunded"]
    assert uninflected("applied") == uninflected("applies") == uninflected("apply")
    assert search_stem("cancellation") == search_stem("cancel")
