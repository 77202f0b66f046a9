"""What a secret looks like: by its own shape, or by the name that it is given.

Every pattern runs in linear time: a repeat is bounded, or consumes all that it scans.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from pydantic_core import SchemaValidator, core_schema

from etude.text import lexicon


class SecretSpan(NamedTuple):
    start: int
    end: int
    sure: bool = True
    """False for a bare word, which may as well be a variable in a program."""


# Each shape has a cue, which is far quicker to look for, and a pattern with the secret as group 1.
START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
PROVIDER_KEY = r"""
    sk-[A-Za-z0-9_-]{20,} | [sr]k_(?:live|test)_[A-Za-z0-9]{10,} | whsec_[A-Za-z0-9+/]{20,}
  | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_[A-Za-z0-9_]{20,} | glpat-[A-Za-z0-9_-]{20,}
  | x(?:ox[a-z]|app)-[A-Za-z0-9-]{10,} | A[KS]IA[A-Z0-9]{16} | LTAI[A-Za-z0-9]{12,}
  | AIza[A-Za-z0-9_-]{30,} | (?:ya29\.|GOCSPX-|pypi-AgE|dckr_pat_)[A-Za-z0-9_-]{20,}
  | (?:hf_|npm_|gsk_|r8_|xai-|pplx-|shpat_|dop_v1_|lin_api_|ntn_)[A-Za-z0-9]{30,}
  | SG\.[A-Za-z0-9_-]{16,64}\.[A-Za-z0-9_-]{16,} | AGE-SECRET-KEY-[A-Z0-9]{40,}
  | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*
"""
WEBHOOK = r"hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot"
SHAPES = {
    f"(?x:{PROVIDER_KEY})": f"{START}((?x:{PROVIDER_KEY}))",
    "PRIVATE KEY": r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
    r"(?:[\w\s+/=:,.\\→|#>]|-(?!----))*+(?:-----END [A-Z ]{0,50}-----)?)",
    r"://[^\s/]*:[^\s/]*@": r"""://[^\s/:"']{0,200}:([^\s/"'\\]{1,300})@(?=[\w\[])""",
    WEBHOOK: rf"(?:{WEBHOOK})([\w/:-]{{20,}})",
    "(?i:bearer )": r"(?i:bearer) +((?=[\w.~+/-]{0,64}[0-9])[\w.~+/-]{12,}(?<!\.)=*)",
    "(?i:authorization)": r"""(?i:authorization)\\?["']?[ \t]{0,3}[:=][ \t]{0,3}\\?["']?"""
    r"(?i:basic|bearer|token|bot|apikey) +([\w.~+/:-]{6,}=*)",
    "(?i:cookie): ": r"""(?i:cookie): ([\w.-]{1,80}=[^\r\n"'\\]{8,})""",
    r"[?&](sig|X-(Amz|Goog)-Signature)=": r"[?&](?:sig|X-(?:Amz|Goog)-Signature)=([\w%+/=-]{16,})",
    "curl ": r"""curl [^\n|;]{0,300}?(?<= )(?:-u ?|--user[ =])["']?[^\s:]{0,80}:([^\s"']+)""",
    "mysql|mariadb": r"""(?:mysql|mariadb)\w{0,8} [^\n|;&]{0,200}?(?<= )-p["']?([^\s"']+)""",
    "sshpass|login ": r"""(?:sshpass|login) [^\n|;&]{0,200}?(?<= )-p +["']?([^\s"']+)""",
    "redis-cli": r"""redis-cli [^\n|;&]{0,200}?(?<= )(?:-a|--pass) +["']?([^\s"']+)""",
    "(?i:identified by )": r"(?i:identified by) '([^'\n]{1,200})'",
}

KEYWORD = f"(?i:{lexicon.pattern('secrets.keyword')})"
NAMED = re.compile(
    rf"""{KEYWORD}(?P<closed>\\*["'`]|\*\*)?(?P<link>
        [ \t]{{0,20}}(?:=>|:=|=(?!=)|:(?!:)|：)[ \t]{{0,20}}
      | > | {lexicon.pattern("secrets.copula")} | \ )""",
    re.VERBOSE,
)
NAME_BEFORE = re.compile(r"[\w.-]*", re.ASCII)
QUOTED = re.compile(r"""(\\*["'`]|[“‘「])((?:(?!\1|[”’」])(?:\\.|[^\n]))*+)""")
BARE = re.compile(r"""(?:(?![&;,](?:[\w.-]{1,40}=|[\s&]|$)|</|\\[nrt"'])[!#-&(-_a-~])*+""")

NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
NAME_KINDS: dict["SecretKind", re.Pattern[str]] = {
    "password": re.compile(f"({lexicon.pattern('secrets.password')})$"),
    "code": re.compile(r"\b(cv[vc]|pin)$"),
    "key": re.compile(f"({lexicon.pattern('secrets.key')})$"),
    "maybe": re.compile(r"(token|credentials?|\bauth|authorization|cookie|^pass)$"),
}
SecretKind = Literal["password", "code", "key", "maybe"]
NO_SECRET_NAME = re.compile(
    r"\b(page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|resume|delta"
    r"|scroll|start|starting|after|before|offset|idempotency|request) ?token$|^(has|is|use|no) "
)
PLACEHOLDER = re.compile(
    r"""(?xi) \$[{(].* | .*(\.\.\.|…|\*\*\*|\}\}) | (?-i:[A-Z][A-Z_]*_(KEY|TOKEN|SECRET|PASSWORD))
    | \$(?-i:[A-Z_]+|[a-z_]+) | <.*> | \{.*\} | \[.*\] | %\(?\w*\)?s | %\w+%
    | [\W_x]* | your[ _-].* | true|false|none|null|nil|undefined|yes|no|required|optional|redacted
    | str|string|bytes|int|bool|boolean|text|any"""
)
EXPRESSION = re.compile(
    r"[A-Za-z_][\w.]*([(\[<].*|\)\W*)|[A-Za-z_]+(\.[A-Za-z_]\w*)+\W*|[-(\[{/~].*"
)
SCHEME = re.compile(r"(?i:basic|bearer|token) +")

CARD_CUE = r"[2-6][0-9]{3}[ -]?[0-9]{4}[ -]?[0-9]{2}[ -]?[0-9]{2}[ -]?[0-9]{2}"
CARD = re.compile(
    r"(?<![\w./#-])(?:\d{4}([ -])\d{4}\1\d{4}\1\d{4}|\d{4}([ -])\d{6}\2\d{4,5}|\d{14,19})"
    r"(?![\w-]|\.\d)",
    re.ASCII,
)
ISSUED = re.compile(r"(4\d|5[1-5]|2[2-7]|6[0245]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{17}")
CARD_LABEL = lexicon.regex("secrets.card", re.IGNORECASE)
OTHER_LABEL = re.compile(
    rf"({lexicon.pattern('secrets.not_a_card')})s?( (number|no|is))*$", re.IGNORECASE
)


def _prefilter(pattern: str) -> Callable[[bytes], bool]:
    """Return a quick test of whether UTF-8 text holds the pattern.

    Pydantic searches with Rust's regex engine, tens of times faster here than `re`.
    """
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


_NAME_CUE = rf"{KEYWORD}(?:s?[^a-z]|$)"
_SHAPES = [(_prefilter(cue), re.compile(pattern, re.ASCII)) for cue, pattern in SHAPES.items()]
_names_a_secret, _has_long_number = _prefilter(_NAME_CUE), _prefilter(CARD_CUE)
_any_cue = _prefilter("|".join([*SHAPES, _NAME_CUE, CARD_CUE]))


def may_hold_secret(text: str) -> bool:
    """Return False for nearly all texts, and never for one in which `find_secrets` finds any."""
    return _any_cue(text.encode(errors="replace"))


def find_secrets(text: str, field: str = "") -> Iterator[SecretSpan]:
    """Yield the secrets in a text, which is the value of `field` if it stands in JSON."""
    if field and (kind := _secret_kind(field)):
        start = scheme.end() if (scheme := SCHEME.match(text)) else 0
        if _could_be("key" if start else kind, text[start:]):
            yield SecretSpan(start, len(text))
    encoded = text.encode(errors="replace")
    if not _any_cue(encoded):
        return
    for cue, pattern in _SHAPES:
        if cue(encoded):
            found = pattern.finditer(text)
            yield from (SecretSpan(*m.span(1)) for m in found if not _is_harmless(m[1]))
    if _names_a_secret(encoded):
        start = 0
        for line in text.split("\n"):
            if _names_a_secret(line.encode(errors="replace")):
                for span in _named_secrets(line):
                    yield SecretSpan(start + span.start, start + span.end, span.sure)
            start += len(line) + 1
    if _has_long_number(encoded):
        yield from (SecretSpan(*m.span()) for m in CARD.finditer(text) if _is_card(m, field))


def _is_harmless(value: str) -> bool:
    is_slug = re.fullmatch(r"sk(-[a-z]{1,15}){3,}", value)
    return bool(is_slug or PLACEHOLDER.fullmatch(value))


def _split_name(name: str) -> str:
    """Return a name in camel case or snake case as lowercase words."""
    return " ".join(NAME_WORD.findall(name[-80:])).lower()


def _secret_kind(name: str) -> SecretKind | None:
    """Return the kind of secret that a field or variable of this name holds, if any."""
    if not _names_a_secret(name.encode(errors="replace")):
        return None
    words = _split_name(name)
    if NO_SECRET_NAME.search(words) or name == "PWD":
        return None
    kind = next((kind for kind, ending in NAME_KINDS.items() if ending.search(words)), None)
    return "key" if kind == "maybe" and name.isupper() else kind


def _could_be(kind: SecretKind, value: str) -> bool:
    """Return whether a value could be the kind of secret that its name says."""
    if PLACEHOLDER.fullmatch(value):
        return False
    if kind == "password":
        return not value.startswith(("/home/", "/Users/"))  # `pwd` is also a folder
    if kind == "code":
        return value.isdigit() and 3 <= len(value) <= 8
    if kind == "key":
        return len(value) >= 6 and not value.startswith(("/", "./", "~/", "http"))
    is_random = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    return len(value) >= 12 and bool(is_random) and not re.search(r"\s|^[/~]|^0x|://", value)


def _named_secrets(text: str) -> Iterator[SecretSpan]:
    """Yield the secrets in assignments, options and sentences.

    For example: `PASSWORD=x`, `--token x`, "my password is x".
    """
    position = 0
    while found := NAMED.search(text, position):
        position = found.end()
        before = NAME_BEFORE.match(text[max(found.start() - 40, 0) : found.start()][::-1])
        name_end = found.start("closed" if found["closed"] else "link")
        name = text[found.start() - (before.end() if before else 0) : name_end]
        if not (kind := _secret_kind(name)):
            continue
        in_prose = not re.search("[:=：>]", found["link"]) and not name.startswith("--")
        if quoted := QUOTED.match(text, position):
            # In `input("Password: ")` the quote ends a string, and starts no value.
            if _could_be(kind, quoted[2]) and not re.match(r"[\s),;]", quoted[2]):
                position = quoted.end()
                if not (in_prose and " " in quoted[2]):
                    scheme = SCHEME.match(quoted[2])
                    start = quoted.start(2) + (scheme.end() if scheme else 0)
                    yield SecretSpan(start, quoted.end(2))
        elif bare := BARE.match(text, position):
            position = bare.end()
            yield from _bare_value(bare, kind, name, found["link"], in_prose)


def _bare_value(
    bare: re.Match[str], kind: SecretKind, name: str, link: str, in_prose: bool
) -> Iterator[SecretSpan]:
    """Yield the unquoted value after a secret's name, unless it reads as code or a plain word."""
    value = bare[0].rstrip(".,)]}")
    is_setting = name.startswith("--") or (name.isupper() and link == "=")
    if not _could_be(kind, value) or value.startswith("-") or PLACEHOLDER.fullmatch(bare[0]):
        return
    if not is_setting and EXPRESSION.fullmatch(bare[0]):
        return
    span = SecretSpan(bare.start(), bare.start() + len(value))
    if in_prose:
        if re.search(r"\d|\w[!@#$%^&*]+\w", value) and (len(value) >= 4 or kind == "code"):
            yield span
    elif is_setting or not re.fullmatch(r"[A-Za-z_-]+[:;?!]?", value):
        yield span
    elif value == bare[0] and not _secret_kind(value) and "." not in name:
        after = bare.string[bare.end() : bare.end() + 1]
        if after in "\r\n\"'\\<" or (link == "=" and after in " &;"):
            yield span._replace(sure=link == "=")


def _is_card(found: re.Match[str], field: str) -> bool:
    """Return whether a number is a payment card's, by its issuer, Luhn's checksum and its label.

    One long number in ten passes the checksum, so what it is called counts too.
    """
    digits = re.sub(r"\D", "", found[0])
    doubled = "".join(str(int(digit) * 2) for digit in digits[-2::-2])
    if not ISSUED.fullmatch(digits) or sum(map(int, digits[::-2] + doubled)) % 10:
        return False
    is_whole_field = bool(field) and found[0] == found.string
    before = found.string[max(found.start() - 30, 0) : found.start()]
    label = _split_name(field if is_whole_field else before)
    if OTHER_LABEL.search(label.rstrip(lexicon.text("secrets.label_end") + " ")):
        return False
    return not is_whole_field or digits != found[0] or bool(CARD_LABEL.search(label))
