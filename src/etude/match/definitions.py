"""What the offered tools say about one of them. To a model, that is part of its instructions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from etude.episodes.episode import ToolDefinition
from etude.match.instructions import fits
from etude.text.glossary import glossed
from etude.text.stemming import search_stem
from etude.text.tokens import name_words, words


def said_about(tool: str, offered: Sequence[ToolDefinition], is_write: bool) -> str:
    """Return a tool's descriptions, or nothing if it has none.

    For a write, those of other tools that speak of it follow, as "call this before any refund"
    does. The rest may come and go.
    """
    own = [text for other in offered if other.name == tool for text in _descriptions(other)]
    if not own or not is_write:
        return "\n".join(own)
    verb = verb_of(tool)
    others = sorted((other for other in offered if other.name != tool), key=lambda o: o.name)
    about = (other.description for other in others if verb in stems_in(other.description))
    return "\n".join([*own, *about])


def verb_of(tool: str) -> str:
    """Return the stem of the first word of a tool's own name, after any server's or namespace's."""
    own_name = tool.rpartition("__")[2].rpartition(".")[2]
    return search_stem(next(iter(name_words(own_name)), ""))


@lru_cache(maxsize=8192)
def stems_in(text: str) -> frozenset[str]:
    """Return the stems of a text's words, with Chinese in English too, as tools' names are."""
    return frozenset(map(search_stem, words(glossed(text))))


def changed_tool(
    templates: Mapping[str, str], offered: Sequence[ToolDefinition], writes: Sequence[str]
) -> str | None:
    """Return a tool that is described otherwise than in its template, or None."""
    texts = ((tool, said_about(tool, offered, tool in writes)) for tool in templates)
    return next((tool for tool, text in texts if text and not fits(templates[tool], text)), None)


def _descriptions(tool: ToolDefinition) -> list[str]:
    return [text for text in (tool.description, *_descriptions_in(tool.parameters)) if text]


def _descriptions_in(schema: object) -> Iterator[str]:
    """Yield the descriptions at any depth of a schema, whatever the order of its keys."""
    if isinstance(schema, dict):
        for key, value in sorted(schema.items()):
            is_one = key == "description" and isinstance(value, str)
            yield from [value] if is_one else _descriptions_in(value)
    elif isinstance(schema, list):
        for value in schema:
            yield from _descriptions_in(value)
