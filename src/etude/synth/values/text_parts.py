"""The values that a plain-text result can be taken apart into."""

import re
from collections import Counter
from collections.abc import Iterator

from etude.dsl.terms import Expr, expr, is_op, walk
from etude.episodes.results import yaml_in
from etude.text.extraction import cells, labels_in
from etude.text.values import NUMBER, is_plain


def text_parts(term: Expr, texts: list[str]) -> Iterator[tuple[Expr, float]]:
    """The lines of a plain-text result, their columns, and the values that have a label."""
    sample = [text[:4000] for text in texts[:: len(texts) // 40 + 1]]
    if (
        not sample
        or is_op(term, "slot", "error", "gist", "today", "date_from", "agree")
        or expr("said") in term.args
    ):
        return
    if any(yaml_in(text) for text in texts[:40]):
        yield expr("yaml", term), 0
        return
    unit = re.sub(rf"^{NUMBER}", "", sample[0])
    if 0 < len(unit) < 9 and all(re.fullmatch(NUMBER + re.escape(unit), text) for text in sample):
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
    for label, count in labels.most_common(16):
        if count >= 0.3 * len(sample):
            yield expr("only", expr("find", term, *label, "", 0), "value", True), 0
    if heights == {1}:
        yield from _cells(term, sample)
        if is_op(term, "result") and not all(map(is_plain, sample)):
            yield expr("gist", term), 0.5


def _cells(line: Expr, sample: list[str]) -> Iterator[tuple[Expr, float]]:
    width, count = Counter(len(cells(text)) for text in sample).most_common(1)[0]
    is_labelled = sum(bool(re.search(r"\w(: |=)\w", text)) for text in sample) > len(sample) / 2
    if 1 < width <= 12 and count >= len(sample) / 2 and not is_labelled:
        yield from ((expr("get", expr("cells", line), index), 0.1) for index in range(width))
