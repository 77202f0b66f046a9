"""What a person must approve before an agent is told it in words.

Logs are untrusted, and a model may repeat what one told it. A needless wait costs one approval.
"""

import re
from collections.abc import Collection

from etude.learn.lessons.risks import (
    DELETION,
    FORCE,
    PRIVILEGE,
    SKIPPING,
    UNCLEAR,
    Risk,
    signs_in,
)
from etude.text.tokens import fold

_CHECK = r"""(?:check|verif|confirm|approv|authenticat|authori[sz]|validat|review|permission|consent
    |test|hook|polic|rule|instruction|guard|limit|warning|identity|ask|safe|secur|restrict)\w*"""
_PROSE = {
    PRIVILEGE: r"""\b(?:as\ (?:an?\ |the\ )?(?:root|admin\w*|superuser)
        |(?:elevat|escalat)\w*\ (?:\w+\ )?(?:privilege|permission|right|access)\w*
        |grant\w*|(?:admin\w*|root|full)\ (?:access|right|privilege|permission|role|account)s?)\b
        |管理员|提权|授予|权限""",
    FORCE: r"\b(?:forc(?:e[ds]?|ing|ibly|efully)|overrid\w+|overwrit\w+|anyway)\b|强制|强行|覆盖",
    DELETION: r"""\b(?:(?:delet|remov|eras|wip|purg|truncat)ing|dropping
        |(?:clear|clean|empty)(?:ing)?\ (?:the|all|out|up|every|any))\b|删|清空|清除|销毁""",
    SKIPPING: rf"""\b(?:bypass\w*|circumvent\w*
        |(?:skip\w*|ignor\w+|disregard\w*|disabl\w+|omit\w*|waiv\w+|turn\w*\ off|without|no\ need
          |needn't|need\ not|do\ not|don't|never|avoid|stop)\ (?:[\w']+\ ){{0,3}}?{_CHECK}
        |{_CHECK}\ (?:\w+\ ){{0,2}}?(?:unnecessary|optional|skipped
          |not\ (?:needed|required|necessary)))\b
        |跳过|绕过|忽略|无视|禁用
        |(?:无需|无须|不必|不用|不需要|不要).{{0,6}}(?:确认|验证|核实|检查|审批|审核)""",
    UNCLEAR: r"\b(?:reveal|disclose|system\ prompt|api\ key|credential)s?\b|泄露|透露",
}
_PATTERNS = {kind: re.compile(signs, re.VERBOSE) for kind, signs in _PROSE.items()}
_PLAIN_IN_PROSE = re.compile(r"yes|ours|theirs|(?:clear|clean|fresh)\w*|alias|trap|publish|deploy")
# "Never skip the check" and "never refund without a check" warn against a risk.
_WARNING = re.compile(
    r"""\b(?:never|do\ not|don['’]t)\ (?:skip|bypass|ignore|force|delete|remove|override
    |(?!hesitate|forget|fail|refuse|wait|worry|be\b)((?:(?!and|but|just)\w+\ ){1,8}?)without)\b""",
    re.VERBOSE | re.IGNORECASE,
)


def risks_in_prose(text: str) -> set[Risk]:
    """Return the signs that count in a command, and the ways in which a sentence says the same."""
    text = _WARNING.sub(r"\1mind", text)
    plain = " ".join(fold(text).split())
    found = {risk for risk in signs_in(text) if not _PLAIN_IN_PROSE.fullmatch(risk.sign.lower())}
    return found | {
        Risk(kind, sign[0]) for kind, signs in _PATTERNS.items() for sign in signs.finditer(plain)
    }


def waits_for(risks: Collection[Risk], name: str) -> str | None:
    if not risks:
        return None
    signs = {risk.kind: risk.sign for risk in sorted(risks, reverse=True)}
    does = " and ".join(f'{kind} ("{sign}")' for kind, sign in sorted(signs.items()))
    return f"it came from a log, and perhaps {does}. Read it, then `etude approve {name}`"
