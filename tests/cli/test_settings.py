from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("holdout = 3", "holdout: give 0.5 or less"),
        ('holdout = "x"', "holdout: give a number"),
        ("retention_days = 0", "retention_days: give a number above 0"),
        ("retention_days = 2026-01-01", "retention_days: give a whole number"),
        ('redact = ["("]', "redact: give regular expressions"),
        ("read_only = 3", "read_only: give a list"),
        ("model = 3", "model: give text"),
        ('learning.facts = "maybe"', "learning.facts: give true or false"),
        ('strategies.motivation = "x"', "motivation: give 'low', 'normal' or 'high'"),
        ("prices.input = 1", "prices: give both input and output"),
    ],
)
def test_a_wrong_setting_is_explained_plainly(line, told, cli):
    Path("new.toml").write_text(line)
    assert told in cli("settings", "new.toml").stderr
