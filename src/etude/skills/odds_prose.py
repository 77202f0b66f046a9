"""The odds of a read in plain words: where its arguments come from, and the main signs."""

import json
from collections.abc import Iterator

from etude.dsl.phrases import listed, spoken
from etude.skills.odds import Choice, Odds, Scorecard

SIGNS_SHOWN = 4
MIN_POINTS_SHOWN = 0.3

_TEXTS = {"user": "what the user said", "agent": "what the agent said"}
_TEXTS |= {"instructions": "the system prompt"}
_FORMS = {"a": "a word", "Aa": "a name", "9": "a number", "quoted": "a quoted text"}
_FORMS |= {"name": "a name", "date": "a date", "email address": "an email address"}
_FORMS |= {"relative date": "a day that is named from today"}
_FORMS |= {"chinese": "a Chinese word"}


def summary_of_odds(tool: str, odds: Odds) -> str:
    """Return one sentence that says what the read is, and where its arguments come from."""
    given = [
        f"the {spoken(name)} from {_describe_source(choices[0])}"
        for name, choices in odds.arguments.items()
        if choices and choices[0].origin.source not in ("fixed", "omitted")
    ]
    using = f", with {listed(given)}" if given else ""
    return f"Calls {tool} before the agent asks, when it is likely to{using}."


def lines_of_odds(tool: str, odds: Odds) -> Iterator[str]:
    """Yield Markdown lines on when the read is made, and how each argument is chosen."""
    yield f"- Call `{tool}` when the chance that the agent will is {odds.least_chance:.0%} or more."
    yield from _main_signs(odds.when, "  ")
    for name, choices in odds.arguments.items():
        fixed = [choice for choice in choices if choice.origin.source in ("fixed", "omitted")]
        yield f"- `{name}` is:"
        for choice in choices:
            if choice not in fixed:
                yield f"  - {_describe_origin(choice)}"
                yield from _main_signs(choice.odds, "    ")
        if fixed:
            yield f"  - {listed([_describe_origin(choice) for choice in fixed], 'or')}"


def _main_signs(scorecard: Scorecard, indent: str) -> Iterator[str]:
    strongest = sorted(scorecard.signs.items(), key=lambda pair: -abs(pair[1]))
    for heading, direction in (("Likelier", 1), ("Less likely", -1)):
        signs = [sign for sign, points in strongest if direction * points >= MIN_POINTS_SHOWN]
        if signs:
            yield f"{indent}- {heading}: {'; '.join(signs[:SIGNS_SHOWN])}."


def _describe_origin(choice: Choice) -> str:
    origin = choice.origin
    if origin.source == "omitted":
        return "left out"
    if origin.source == "fixed":
        return json.dumps(choice.value, ensure_ascii=False)
    text = _describe_source(choice)
    if origin.between:
        before, after = (f'"{word}"' if word else "the sentence's edge" for word in origin.between)
        text = f"the words between {before} and {after}, in {text}"
    elif origin.form:
        like = f"a number of {origin.form}" if "digits" in origin.form else f"like `{origin.form}`"
        text = f"{_FORMS.get(origin.form, like)}, in {text}"
    elif origin.path:
        text = f"`{origin.path.removeprefix('.')}` in {text}"
    words = [f'"{word}"' if word else "nothing" for word in choice.after]
    details = [
        f"if it follows {listed(words, 'or')}" if words else "",
        f"in {origin.written}" if origin.written.endswith("case") else "",
        f'after "{origin.prefix}"' if origin.prefix else "",
        f'followed by "{origin.suffix}"' if origin.suffix else "",
    ]
    return ", ".join(filter(None, [text, *details]))


def _describe_source(choice: Choice) -> str:
    source, tool = choice.origin.source, choice.origin.tool
    of_calls = {"result": f"the result of {tool}", "argument": f"a call of {tool}"}
    return (_TEXTS | of_calls).get(source, "today's date")
