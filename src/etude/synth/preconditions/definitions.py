"""What was fixed in the descriptions of the tools that the examples called."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from etude.match.definitions import said_about
from etude.synth.examples import Example
from etude.synth.preconditions.instructions import templates_of

Templates = dict[str, str]
"""By tool, in the form that instructions have."""


def by_definitions(examples: Sequence[Example]) -> list[tuple[Templates, list[Example]]]:
    """Return the examples in groups whose tools were described alike, the largest first.

    Those whose log has no descriptions join the largest.
    """
    described = [example for example in examples if example.episode.tools]
    is_write = {move.call.name: move.is_write for e in described for move in e.moves}
    tasks = [example.task for example in described]
    found: list[Templates] = [{} for _ in described]
    for tool in sorted(is_write):
        texts = [said_about(tool, example.episode.tools, is_write[tool]) for example in described]
        for own, text, template in zip(found, texts, templates_of(texts, tasks), strict=True):
            own |= {tool: template} if text else {}
    keys = {example: tuple(own.items()) for example, own in zip(described, found, strict=True)}
    usual = max(Counter(keys.values()).items(), key=lambda pair: pair[1], default=((), 0))[0]
    groups = defaultdict(list)
    for example in examples:
        groups[keys.get(example) or usual].append(example)
    largest_first = sorted(groups, key=lambda key: -len(groups[key]))
    return [(dict(key), groups[key]) for key in largest_first]
