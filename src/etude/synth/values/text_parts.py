"""The values that a plain-text result can be taken apart into."""

import re
from collections import Counter
from collections.abc import Iterator

from etude.dsl.terms import Expr, expr, is_op, walk
from etude.episodes.results import yaml_in
from etude.synth import costs
from etude.text.extraction import cells, labels_in
from etude.text.values import NUMBER, is_plain

SAMPLE = 40
MAX_TEXT = 4000
MAX_UNIT = 8
"""The characters after a number, as in "12 kg"."""
MAX_LABELS = 16
MIN_LABEL_SHARE = 0.3
MAX_CELLS = 12


def text_parts(term: Expr, texts: list[str]) -> Iterator[tuple[Expr, float]]:
    """Yield the lines of a plain-text result, their columns, and the values that have a label."""
    sample = [text[:MAX_TEXT] for text in texts[:: len(texts) // SAMPLE + 1]]
    if (
        not sample
        or is_op(term, "slot", "error", "gist", "today", "date_from", "agree")
        or expr("said") in term.args
    ):
        return
    if any(yaml_in(text) for text in texts[:SAMPLE]):
        yield expr("yaml", term), 0
        return
    unit = re.sub(rf"^{NUMBER}", "", sample[0])
    if 0 < len(unit) <= MAX_UNIT and all(
        re.fullmatch(NUMBER + re.escape(unit), text) for text in sample
    ):
        yield expr("only", expr("find", term, "number", "\n", unit, "", 0), "value", True), 0
        return
    if any(part.op in ("find", "cells") for part in walk(term)):
        return
    heights = {len(text.strip().splitlines()) for text in sample}
    if max(heights) > 1:
        yield expr("lines", term), 0
    if heights == {2}:  # a heading and one row
        yield from _cells(
            expr("get", expr("lines", term), 1), [t.strip().split("\n")[-1] for t in sample]
        )
    is_message = is_op(term, "result") or (is_op(term, "item", "only") and " " in "".join(sample))
    if not is_message and not any(re.search(r"\w(: |=)\w|\n", text) for text in sample):
        return
    labels = Counter(label for text in sample for label in labels_in(text))
    for label, count in labels.most_common(MAX_LABELS):
        if count >= MIN_LABEL_SHARE * len(sample):
            yield expr("only", expr("find", term, *label, "", 0), "value", True), 0
    if heights == {1}:
        yield from _cells(term, sample)
        if is_op(term, "result") and not all(map(is_plain, sample)):
            yield expr("gist", term), costs.SUMMARY


def _cells(line: Expr, sample: list[str]) -> Iterator[tuple[Expr, float]]:
    width, count = Counter(len(cells(text)) for text in sample).most_common(1)[0]
    is_labelled = sum(bool(re.search(r"\w(: |=)\w", text)) for text in sample) > len(sample) / 2
    if 1 < width <= MAX_CELLS and count >= len(sample) / 2 and not is_labelled:
        yield from ((expr("get", expr("cells", line), index), costs.CELL) for index in range(width))
