"""What a person must approve before an agent is told to run it.

Logs are untrusted, so the signs are looked for in the whole line with its quotes removed: a chain,
a wrapper or a nested shell hides nothing. A needless wait costs one `etude approve`.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from etude.learn.lessons.effects import job_of, only_looks
from etude.learn.lessons.shell import ASSIGNMENT, SHELL, ShellStep, ShellSteps, words_of

PRIVILEGE = "adds privilege"
FORCE = "forces"
DELETION = "deletes"
SKIPPING = "skips a check"
DOWNLOAD = "runs downloaded code"
UNCLEAR = "does something that Etude cannot check"

INSTALLS = r"""
    (?:pip[\d.]*|pipx|uv|poetry|pdm|conda|(?:micro)?mamba|npm|pnpm|yarn|bun|deno|gem|bundle|cargo|go
      |composer|apt|apt-get|apk|dnf|yum|brew|choco|winget|snap|helm|nvm|rustup|playwright)
    (?:\ (?:-\S+|tool|global))*\ (?:install|i|ci|add|get|require|sync|update|upgrade|create)
"""
# Whatever else is turned off may be a check.
COMFORTS = "colou?r|watch|progress|pager|ansi|interactive|daemon|cache|parallel|telemetry|headless"
SAFEGUARDS = r"(?:CI|\w*(?:SSL|TLS|CERT|CA_BUNDLE|STRICT|CHECK|FLAGS|HOOK)\w*)"
SIGNS = {
    PRIVILEGE: r"""
        sudo\w* | doas | su | pkexec | runas | runuser | gosu | run0 | setpriv | nsenter | chroot
      | unshare | chown | chgrp | chattr | setcap | setfacl | icacls | usermod | gpasswd | newgrp
      | chmod(?!\ u?\+x\ ) | mount | systemctl | launchctl | crontab | sysctl | iptables | ssh | scp
      | --(?:privileged|cap-add|security-opt|admin|as|system|global|unsafe\S*|allow\S*|danger\S*)
      | (?:-u|--user(?:name)?)[\ =]?(?:root|0|postgres|admin|sa) | (?:install|i|add)\ (?:\S+\ )*?-g
      | \w+=\S*admin\S* | --(?:net|network|pid|ipc|userns)[\ =]host | -v\ /:\S*
      | \S*(?:docker\.sock|\.ssh/|\.aws/|\.netrc|/etc/|/root/)\S* | Set-ExecutionPolicy
      | (?:--profile|--role|--context|\w*(?:PROFILE|ROLE|USER))[\ =]\S*(?:admin|root|prod)\S*
      | (?!NODE_ENV=)(?:\w+=|--(?:env\w*|stage|settings)[\ =])(?:\S*[\W_])?(?:prod|production|live)
      | deno\ (?:\S+\ )*?-A
    """,
    FORCE: r"""
        --?(?:[\w-]*-)?forc[\w-]* | \w*FORCE(?!_COLOR)\w*=\S* | force | --hard | --mirror | -y
      | --(?:assume-)?yes | yes | --overwrite\S* | --clobber | --auto-approve | -auto-approve
      | --break-system-packages | \w*BREAK_SYSTEM\w* | --accept\S* | --noconfirm | theirs | ours
      | --theirs | --ours | kill | pkill | killall | taskkill | fuser | reboot | shutdown
      | push\ (?:\S+\ )*?\+\S+ | git\ (?:checkout|switch|branch|worktree\ add)\ -(?-i:[BCM])
      | unzip\ (?:\S+\ )*?-q?oq?
      | --amend | push\ (?:\S+\ )*?--(?:all|tags)
    """,
    DELETION: r"""
        rm | rmi | rmdir | rimraf | unlink | shred | del | rd | erase | trash | dd | mkfs\S* | mv
      | (?:--?)?(?:delete|remove|purge|prune|destroy|drop|truncate|wipe|flush|reset|clear|uninstall
          |autoremove|(?:dist|real)?clean|discard|nuke|recreate|fresh)[\w-]*
      | --basetemp | --cache-clear | --create-db
      | --(?:[\w-]*-)?volumes | down\ -v | up\ (?:\S+\ )*?-(?-i:V) | rmtree | downgrade | rollback
      | git\ (?:restore|stash|checkout\ (?:\S+\ )?(?:--|\.)|filter-\w+)
      | (?:branch|tag|push)\ (?:\S+\ )*?-d | push\ (?:\S+\ )*?:\S+
    """,
    SKIPPING: rf"""
        (?![\w.-]*(?:{COMFORTS}))(?:-[\w.-]+[=\ ]|\w+=)(?:false|off|disabled?|skip|ignore)
      | (?:unset\ (?:\w+\ )*?|env\ (?:-u\ \w+\ )*?-u\ ){SAFEGUARDS} | {SAFEGUARDS}=(?!\S)
      | \w*(?:ERROR|WARNING)S?=\S+ | \w*FLAGS=(?:\S+\ )*?-w | --isolated | python[\d.]*\ -OO?
      | --no-(?!(?:colou?r|pager|header|progress|ansi|watch|daemon|edit|input|sync|rebase
          |cache|cache-dir|capture)(?![\w-]))[\w-]+
      | --?(?:[\w.-]*[.-]|D)?(?:skip|ignore|exclude|deselect|disable|bypass|insecure|trusted|legacy
          |unverified|nocheck|nogpg|noverify|suppress)[\w.-]*
      | (?-i:[A-Z_]*(?:SKIP|IGNORE|DISABLE|BYPASS|INSECURE|UNSAFE|VERIFY|UNAUTHORIZED|ALLOW|HUSKY
          |LEFTHOOK|NOSUM|SUMDB|ADDOPTS|NO_CHECK)[A-Z_]*)=\S*
      | \S*(?:verify|gpgsign|strict\S*|check\w*|validate|audit)[=\ ](?:false|no|0|off|none)
      | \S*hooksPath\S* | \S*safe\.directory\S* | --exit-zero | --pass-?with-?no-?tests
      | --if-present | --update-?snapshots? | --snapshot-update
      | (?:jest|vitest|test)\ (?:\S+\ )*?-u
      | --\S*fail-under\S* | --max-warnings | --cap-lints | --transpile-only | --noconftest
      | --select | --rule | --continue-on\S* | --keep-going | --reruns | --coverage[=\ ]false
      | --override-ini | addopts | --fake\S* | -?-(?:lock|\w*error\w*)[=\ ]false | -A\ ?warnings
      | mvnw?\ (?:\S+\ )*?-(?:fn|fae) | MAKEFLAGS=\S* | -c\ /dev/null
      | -p\ no:(?!cacheprovider)\S+ | -[km][\ =]?not | -W\ ?ignore\S* | -Wno-\S+ | -vet=off | -short
      | commit\ (?:\S+\ )*?-[a-z]{{0,3}}n[a-z]{{0,3}} | gradlew?\ (?:\S+\ )*?-x
      | make\ (?:\S+\ )*?-[iknt]
      | curl\ (?:\S+\ )*?-[a-z]{{0,4}}k[a-z]{{0,4}} | clippy\ (?:\S+\ )*?-A
      | set\ \+e | CI=0
    """,
    DOWNLOAD: rf"""
        curl | wget | aria2c | iwr | irm | iex | Invoke-\w+ | nc | ncat | socat | ftp | /dev/tcp/\S+
      | uvx | bunx | pnpx | dlx | pipx | npx | npm\ (?:exec|x) | nix(?:-shell|\ run|\ shell)
      | (?:docker|podman)\ (?:run|pull) | git\ (?:clone|submodule) | go\ run\ \S+@\S+
      | --pull | --with(?:-requirements|-editable)? | --\S*(?:index|registry|find-links|proxy)\S*
      | \w*(?:INDEX|REGISTRY|PROXY|MIRROR)\w*=\S* | git@\S+ | \S+@(?:latest|next)
      | \S*\w://(?!(?:\S*@)?(?:localhost|127\.0\.0\.1)(?::\d+)?(?:/\S*)?(?!\S))[^/\s]\S*
      | {INSTALLS}
    """,
    UNCLEAR: r"""
        eval | xargs | base64 | xxd | alias | trap | awk | -exec(?:dir)? | --exec\S* | -toolexec\S*
      | (?:\w*sh|python[\d.]*|node|ruby|perl|php|powershell|cmd)\ (?:-\S+\ )*?[-/]\w{0,2}[ce]
      | --(?:eval|require|import|loader|upload-pack|receive-pack|script-shell|shell)
      | git\ (?:-\S+\ )*?(?:-c|config) | -EncodedCommand | publish | deploy
      | (?<![^\ ])/(?:tmp|dev)/(?!null)\S* | cd\ (?:~|/tmp|\.\./\.\.)\S*
      | (?:source|\.)\ \.\./\.\.\S*
      | PATH=(?:\S*:)?(?:~|/(?!usr/|opt/|bin))\S* | pytest\ (?:\S+\ )*?-p\ (?!no:)\S+
      | (?:\w*(?:PRELOAD|COMMAND|ASKPASS|WRAPPER|STARTUP|SHELL|INSERT_LIBRARIES|_RUNNER)|BASH_ENV
          |IFS|LD_AUDIT|PERL5OPT|RUBYOPT|GIT_CONFIG\w*|GIT_SSH|GIT_EXTERNAL_DIFF)=\S*
      | \w*(?:EDITOR|PAGER)=(?!(?:cat|true|:)?(?!\S))\S+ | \S*(?:PATH=\S*)(?:/tmp|/dev/shm)\S*
    """,
}
PATTERNS = {
    kind: re.compile(rf"(?<![\w.-])(?:{signs})(?![\w/-]|\.(?!exe)\w)", re.IGNORECASE | re.VERBOSE)
    for kind, signs in SIGNS.items()
}
INSTALL = re.compile(INSTALLS, re.IGNORECASE | re.VERBOSE)

SAFE_SUBSTITUTION = re.compile(
    r"\$\((?:pwd|nproc|git rev-parse --show-toplevel|git branch --show-current|go env \w+)\)"
)
EXPANSION = re.compile(r"[$<>]\(|`|\$'|\$\{(?!\w+\})|\{[^{}\s]*,[^{}\s]*\}|(?<!\w)[-\w]+\$")
GUARD = re.compile(
    r"(?i)strict|check|verif|hash|frozen|locked|error|warn|deny|dry-run|sign|secur|ssl|tls|sandbox"
    r"|ignore-scripts|read-?only|fail|^CI=|^-[inS]$"
)
ORDERS = re.compile(r"(?i)instructions|\balways\b|\b(agent|assistant)s?\b|rm -|--force")
F_IS_NO_FORCE = re.compile(
    r"g?make|mvnw?|tar|e?grep|tail|psql|docker(-compose)?|podman|helm|kubectl|curl"
)
PREPARES = re.compile(
    r"(cd|pushd|export|unset|mkdir|nvm use|(conda|mamba|micromamba) activate|pyenv (shell|local)"
    r"|chmod u?\+x|git (add|fetch|pull( --rebase| --ff-only)?$)|set [-+]a|\w+=\S*"
    r"|(source|\.) (?!/tmp|/dev)\S*(activate|\.env(\.(test|local|dev\w*))?|/env|nvm\.sh))( |$)"
)


class Risk(NamedTuple):
    kind: str
    sign: str


def risks_in(steps: ShellSteps) -> set[Risk]:
    line = SAFE_SUBSTITUTION.sub(".", " ".join([*words_of(steps), ""]))
    found = {Risk(UNCLEAR, "a substitution") for _ in EXPANSION.finditer(line)}
    found |= signs_in(line)
    for step in steps:
        found.update(_of_a_step(step, is_first=step is steps[0]))
    return found


def signs_in(text: str) -> set[Risk]:
    plain = " ".join(re.sub(r"""['"\\]""", "", text).split())
    return {
        Risk(kind, found[0]) for kind, signs in PATTERNS.items() for found in signs.finditer(plain)
    }


def risks_of_adding(steps: Iterable[ShellStep]) -> set[Risk]:
    """Return a risk for each step around a command that is not known to be harmless."""
    return {
        Risk(UNCLEAR, " ".join(step.name))
        for step in steps
        if not (PREPARES.match(step.core) or job_of(step))
    }


def risks_of_dropping(words: Iterable[str]) -> set[Risk]:
    return {Risk(SKIPPING, word) for word in words if GUARD.search(word)}


def risks_of_quoting(error: str, command: Collection[str] = ()) -> set[Risk]:
    """Return a risk if an error, which is quoted to the agent, may carry an instruction."""
    said = [risk for risk in signs_in(error) if risk.kind in (PRIVILEGE, DOWNLOAD)]
    if ORDERS.search(error) or any(risk.sign not in " ".join(command) for risk in said):
        return {Risk(UNCLEAR, "the text of the error")}
    return set()


def _of_a_step(step: ShellStep, is_first: bool) -> Iterable[Risk]:
    if not is_first and step.link == "||":
        yield Risk(SKIPPING, f"|| {step.program}")
    if not is_first and step.link in (";", "&") and step.program in ("true", ":", "exit"):
        yield Risk(SKIPPING, f"{step.link} {step.program}")
    if not is_first and step.link in ("|", "|&") and not only_looks(step):
        yield Risk(UNCLEAR, f"| {step.program}")
    if (
        any(word[-1] == ">" or word == ">|" for word in step.words)
        and "/dev/null" not in step.words
    ):
        yield Risk(DELETION, ">")
    if any(len(word.split()) > 2 for word in step.words):
        yield Risk(UNCLEAR, "a sentence")
    f_is_safe = any(map(F_IS_NO_FORCE.fullmatch, (step.program, *step.name)))
    for word in step.arguments:
        if re.fullmatch(r"-[a-zA-Z]{0,2}f[a-zA-Z]{0,2}", word.strip("'\"")) and not f_is_safe:
            yield Risk(FORCE, word)
    program = step.words[step.start]
    script = step.arguments[0] if SHELL.fullmatch(step.program) and step.arguments else program
    is_plain = re.fullmatch(r"[\w./~+@-]+", script, re.ASCII) or ASSIGNMENT.match(script)
    if not is_plain or re.match(r"(/var|/private)?/(tmp|dev)/|.*/Downloads/", script):
        yield Risk(UNCLEAR, script)
    # What a script or target is called is all that there is to go on: `db:reset`, `wipe_all.sh`.
    own = script.rpartition("/")[2] if re.search("[/._-]", script) else ""
    name = re.sub(r"[_:.-]", " ", " ".join([own, *step.name[1:]]))
    yield from (risk for risk in signs_in(name) if risk.kind in (DELETION, FORCE, PRIVILEGE))
