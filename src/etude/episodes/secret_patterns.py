"""Finding the secrets in a text: by their own shape, or by the name that they are given.

Every pattern runs in linear time: a repeat is bounded, or consumes all that it scans. Each has a
cue, which is far quicker to look for, so that text which only speaks of keys costs little more.
"""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterator
from itertools import accumulate

from etude.episodes.secret_json import UNLABELLED, Label
from etude.episodes.secret_layouts import secrets_in_layouts
from etude.episodes.secret_names import (
    KEYWORD,
    NAME_CUE,
    PLACEHOLDER,
    RANDOM_CUE,
    SURE_NAME_CUE,
    SecretKind,
    SecretSpan,
    has_keyword,
    kind_beside,
    kind_named,
    kind_under,
    lines_with,
    prefilter,
    secret_in,
    split_name,
)
from etude.text import lexicon

# By its cue, each shape's pattern, with the secret as group 1.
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

NAMED = re.compile(
    rf"""(?P<ending>{KEYWORD}s?(?![a-z])[A-Za-z0-9_-]{{0,40}}+)(?P<closed>\\*["'`]|\*\*)?(?:
        (?P<field>(?:</\w+>)?[\s,]{{0,20}}<?\\*["']?(?i:value)\\*["']?[ \t]{{0,3}}[:=>][ \t]{{0,3}})
      | (?P<link>[ \t]{{0,20}}(?:=>|:=|=(?!=)|:(?!:)|：)[ \t]{{0,20}} | >)
      | (?P<cell>[ \t]{{0,80}}[|\t,][ \t]{{0,80}} | \ {{2,80}})
      | (?P<prose>{lexicon.pattern("secrets.copula")} | \ ))""",
    re.VERBOSE,
)
NAME_BEFORE = re.compile(r"[\w.-]*", re.ASCII)
QUOTED = re.compile(r"""(\\*["'`]|[“‘「])((?:(?!\1|[”’」])(?:\\.|[^\n]))*+)""")
BARE = re.compile(
    r"""(?:[\w.-]++|(?![&;,](?:[\w.-]{1,40}=|[\s&]|$)|</|\\[nrt"'])[!#-&(-_a-~])*+""", re.ASCII
)
CELL = re.compile(r"[^\s|,]++(?=[ \t]*(?:\||\r?$)|\t|  )")
"""The last of a row, or one before a bar or a wide space."""
IN_BRACKETS = re.compile(r"""(?<!\\)(["'])((?:(?!\1)[^\\]|\\.)*+)\1(\s*:)?|[\[\]{}]""")
EXPRESSION = re.compile(
    r"[A-Za-z_][\w.]*([(\[<].*|\)\W*)|[A-Za-z_]+(\.[A-Za-z_]\w*)+\W*|[-(\[{/~].*"
)
COLOUR = re.compile(r"((?:\x1b|\\(?:x1[bB]|u001[bB]|033))\[[0-9;]{0,30}[mK])")
"""A terminal's code for a colour, as it is or as a program's source writes it."""

_GAP = r"[ \t._/·\u00a0\u2009\u202f\u3000–—-]"
CARD_CUE = rf"[2-6][0-9]{{3}}{_GAP}*[0-9]{{4}}(?:{_GAP}*[0-9]{{2}}){{3}}"
CARD = re.compile(
    rf"(?<![\w./#-])(?:\d{{4}}({_GAP}{{1,3}})(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}})"
    r"|\d{14,19})(?![\w-]|\.\d)",
    re.ASCII,
)
ISSUED = re.compile(r"(4\d|5[1-5]|2[2-7]|6[0245]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{17}")
CARD_LABEL = lexicon.regex("secrets.card", re.IGNORECASE)
OTHER_LABEL = re.compile(
    rf"({lexicon.pattern('secrets.not_a_card')})s?( (number|no|is))*$", re.IGNORECASE
)

_SHAPES = [(prefilter(cue), re.compile(pattern, re.ASCII)) for cue, pattern in SHAPES.items()]
_has_shape, _has_long_number = prefilter("|".join(SHAPES)), prefilter(CARD_CUE)
_has_sure_name, _has_random_value = prefilter(SURE_NAME_CUE), prefilter(RANDOM_CUE)
_has_colour = prefilter(COLOUR.pattern)
_any_cue = prefilter("|".join([*SHAPES, NAME_CUE, CARD_CUE, COLOUR.pattern]))
_may_assign = prefilter(
    rf"{SURE_NAME_CUE}|{KEYWORD}[A-Za-z0-9_-]*[^A-Za-z0-9\n]+"
    rf"(?:(?i:is|was|value|name|key|bearer|basic|token)[^A-Za-z0-9\n]+)*[!-~]*{RANDOM_CUE}"
)


def may_hold_secret(text: str) -> bool:
    """Return False for nearly all texts, and never for one in which `find_secrets` finds any."""
    encoded = text.encode(errors="replace")
    return _any_cue(encoded) and (
        _has_shape(encoded)
        or _has_long_number(encoded)
        or _has_colour(encoded)
        or _may_name_one(encoded)
    )


def find_secrets(text: str, label: Label = UNLABELLED) -> list[SecretSpan]:
    """Return the secrets in a text, which has this label if it is a value in JSON."""
    whole = secret_in(label.kind, text)
    found = [whole] if whole else []
    encoded = text.encode(errors="replace")
    if _any_cue(encoded):
        found += _in_colour(text) if _has_colour(encoded) else _in_plain(text, label.name)
    return found


def _may_name_one(encoded: bytes) -> bool:
    return _has_sure_name(encoded) or (has_keyword(encoded) and _has_random_value(encoded))


def _in_colour(text: str) -> Iterator[SecretSpan]:
    """Yield the secrets that a text has without its colour codes, at their places with them."""
    parts = COLOUR.split(text)
    ends = list(accumulate(map(len, parts[::2])))
    shifts = [0, *accumulate(map(len, parts[1::2]))]
    for start, end, sure in _in_plain("".join(parts[::2]), ""):
        before, within = shifts[bisect_right(ends, start)], shifts[bisect_right(ends, end - 1)]
        yield SecretSpan(start + before, end + within, sure)


def _in_plain(text: str, field: str) -> Iterator[SecretSpan]:
    encoded = text.encode(errors="replace")
    for cue, pattern in _SHAPES if _has_shape(encoded) else ():
        if cue(encoded):
            found = pattern.finditer(text)
            yield from (SecretSpan(*m.span(1)) for m in found if not _is_harmless(m[1]))
    if _may_name_one(encoded):
        yield from secrets_in_layouts(text)
    if _may_assign(encoded):
        lines = text.split("\n")
        lengths = [0, *accumulate(map(len, lines))]
        for number in lines_with(_may_assign, text):
            at = lengths[number] + number
            for span in _named_secrets(lines[number]):
                yield SecretSpan(at + span.start, at + span.end, span.sure)
    if _has_long_number(encoded):
        yield from (SecretSpan(*m.span()) for m in CARD.finditer(text) if _is_card(m, field))


def _is_harmless(value: str) -> bool:
    is_slug = re.fullmatch(r"sk(-[a-z]{1,15}){3,}", value)
    return bool(is_slug or PLACEHOLDER.fullmatch(value))


def _named_secrets(line: str) -> Iterator[SecretSpan]:
    """Yield the secrets in assignments, options, pairs of cells and sentences.

    For example: `PASSWORD=x`, `--token x`, `| DB_PASSWORD | x |`, "my password is x".
    """
    position = 0
    while found := NAMED.search(line, position):
        position = found.end()
        before = NAME_BEFORE.match(line[max(found.start() - 40, 0) : found.start()][::-1])
        name = line[found.start() - (before.end() if before else 0) : found.end("ending")]
        in_prose = bool(found["prose"]) and not name.startswith("--")
        kind = kind_beside(name) if found["cell"] else kind_named(name)
        if in_prose and name == "key":
            kind = "random"  # In data, `key` names anything
        is_a_verb = name in ("PASS", "Pass") and found["link"] != "="  # or a test's verdict
        if kind is None or is_a_verb:
            continue
        if quoted := QUOTED.match(line, position):
            # In `input("Password: ")` the quote ends a string, and starts no value.
            span = secret_in(kind, quoted[2], quoted.start(2))
            if span and not re.match(r"[\s),;]", quoted[2]):
                position = quoted.end()
                if not (in_prose and " " in quoted[2]):
                    yield span
        elif found["cell"]:
            cell = CELL.match(line, position)
            is_a_row = cell and ("," not in found["cell"] or line.startswith(name))
            if cell and is_a_row and not EXPRESSION.fullmatch(cell[0]):
                yield from filter(None, [secret_in(kind, cell[0], position)])
        elif found["link"] and line.startswith(("{", "["), position):
            position = yield from _in_brackets(line, position, name, kind)
        elif bare := BARE.match(line, position):
            position = bare.end()
            yield from _bare_value(bare, kind, name, found, in_prose)


def _in_brackets(
    line: str, start: int, name: str, kind: SecretKind
) -> Generator[SecretSpan, None, int]:
    """Yield the quoted values in a list or a mapping that has a telling name. Return its end."""
    depth, key = 0, ""
    for found in IN_BRACKETS.finditer(line, start):
        if found[3]:
            key = found[2]
        elif found[1]:
            yield from filter(
                None, [secret_in(kind_under(name, kind, key), found[2], found.start(2))]
            )
        else:
            depth += 1 if found[0] in "[{" else -1
            if not depth:
                return found.end()
    return len(line)


def _bare_value(
    bare: re.Match[str], kind: SecretKind, name: str, naming: re.Match[str], in_prose: bool
) -> Iterator[SecretSpan]:
    """Yield the unquoted value after a secret's name, unless it reads as code or a plain word."""
    value, link = bare[0].rstrip(".,)]}"), naming["link"]
    is_option = name.startswith("--") and not naming["closed"]
    is_setting = naming["field"] or is_option or (name.isupper() and link == "=")
    if not is_setting and EXPRESSION.fullmatch(bare[0]):
        return
    span = secret_in(kind, value, bare.start())
    if span is None or value.startswith("-") or PLACEHOLDER.fullmatch(bare[0]):
        return
    if in_prose:
        if re.search(r"\d|\w[!@#$%^&*]+\w", value) and (len(value) >= 4 or kind == "code"):
            yield span
    elif is_setting or not re.fullmatch(r"[A-Za-z_-]+[:;?!]?", value):
        yield span
    elif value == bare[0] and not kind_named(value) and not (link and " =" in link and "." in name):
        after = bare.string[bare.end() : bare.end() + 1]
        if after in "\r\n\"'\\<" or (link == "=" and after in " &;"):
            yield span._replace(sure=span.sure and link == "=")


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
    label = split_name(field if is_whole_field else before)
    if OTHER_LABEL.search(label.rstrip(lexicon.text("secrets.label_end") + " ")):
        return False
    return not is_whole_field or digits != found[0] or bool(CARD_LABEL.search(label))
