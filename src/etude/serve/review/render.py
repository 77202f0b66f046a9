"""Templates, and Markdown. Whatever a log or a skill says reaches the page as text."""

import re
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import quote, unquote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from etude.library.editing import impact_in_words, writes_in_words
from etude.skills.skill import Skill
from etude.text.tokens import counted

MAX_MARKDOWN = 60_000  # characters. The rest is in the file's own page

# These would hide text from the reader, or reorder it, and a model would still read it.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_SIZES = ((1e9, "B"), (1e6, "M"), (1e3, "k"), (1, ""))
_WEB_ADDRESS = re.compile("https?://", re.IGNORECASE)
# A link's definition would not be shown at all.
_MARKDOWN = MarkdownIt("js-default", {"html": False}).disable(["image", "reference"])


def render(template: str, values: Mapping[str, object]) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")


def url(*parts: object, **query: object) -> str:
    """Return a page's address, leaving out the query's empty values."""
    path = "/" + "/".join(quote(str(part), safe="") for part in parts)
    asked = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{asked}" if asked else path


def markdown(text: str, skill: Skill) -> Markup:
    """Render with no HTML and no images. Links lead only to the web and the skill's own files."""
    tokens = _MARKDOWN.parse(_visible(text[:MAX_MARKDOWN]))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(max(int(token.tag[1]) + 1, 3), 6)}"
        token.attrs.pop("style", None)
        for child in token.children or ():
            if child.type == "link_open":
                _redirect(child, skill)
    html = Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
    if len(text) > MAX_MARKDOWN:
        whole = url("skills", skill.name, "file", path="SKILL.md", version=skill.version)
        html += Markup('<p class="notice">It goes on. <a href="{}">Read it all</a></p>').format(
            whole
        )
    return html


def _redirect(link: Token, skill: Skill) -> None:
    target = str(link.attrs.pop("href"))
    path = unquote(target.partition("#")[0]).removeprefix("./")
    if _WEB_ADDRESS.match(target):
        link.attrs |= {"href": target, "rel": "noreferrer nofollow"}
    elif path in skill.files:
        link.attrs["href"] = url("skills", skill.name, "file", path=path, version=skill.version)
    else:
        link.attrs["title"] = _visible(unquote(target))


def _visible(text: str) -> str:
    return _UNSEEN.sub("\ufffd", text)


def _shown(value: object) -> object:
    return _visible(value) if type(value) is str else value


def _with_code(sentence: str) -> Markup:
    """Return one of Etude's messages with its backticked commands marked as code."""
    parts = enumerate(re.split("`([^`]+)`", _visible(sentence)))
    return Markup().join(Markup("<code>{}</code>").format(p) if at % 2 else p for at, p in parts)


def _moment(seconds: float, style: str = "%Y-%m-%d %H:%M") -> str:
    try:
        return datetime.fromtimestamp(seconds).strftime(style)
    except (ValueError, OverflowError, OSError):  # A log may give any year
        return ""


def _brief(value: float, unit: str) -> str:
    size, suffix = next(pair for pair in _SIZES if abs(value) >= pair[0] or pair[0] == 1)
    sign = "−" if value < 0 else ""
    return f"{sign}{unit}{abs(value) / size:g}{suffix}"


_TEMPLATES = Environment(
    loader=PackageLoader("etude.serve.review"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["url"] = url
_TEMPLATES.filters |= {
    "markdown": markdown,
    "with_code": _with_code,
    "exact": escape,  # For a text that is posted back, and so must keep every character
    "moment": _moment,
    "brief": _brief,
    "counted": counted,
    "impact_in_words": impact_in_words,
    "writes_in_words": writes_in_words,
    "number": lambda value: f"{round(value):,}".replace("-", "−"),
    "percent": lambda share: f"{min(share, 0.99) if share < 1 else 1:.0%}",  # 100% means all
    "points": lambda share: f"{round(100 * share):+}".replace("-", "−"),
}
