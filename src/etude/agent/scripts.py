"""`skill_run`: running a script of a person's active guide. It counts as a write."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from etude.agent.skill_files import file_path, require_usable, skill_in_scope
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.skills.skill import PERSON, Skill
from etude.store.database import Store

TIMEOUT = 120  # seconds
MAX_OUTPUT = 20_000  # bytes

_INTERPRETERS = {".py": sys.executable, ".sh": "bash", ".js": "node", ".mjs": "node"}


def script_tool(store: Store, scope: Scope) -> Callable[..., str]:
    def skill_run(name: str, script: str, arguments: list[str] | None = None) -> str:
        """Run one of a skill's scripts, as its instructions say to, and get what it prints.

        Args:
            name: The skill's name.
            script: The script's path in the skill's folder, such as scripts/convert.py.
            arguments: Its command-line arguments. No shell reads them.
        """
        with store.reading() as db:
            skill = skill_in_scope(db, scope, name)
        require_usable(skill)
        if skill.form != "guide" or skill.author != PERSON:
            raise EtudeError(f"{skill.name} is not a guide that a person wrote, so it is not run.")
        if not isinstance(arguments, list | None):
            raise EtudeError("arguments must be a list of texts.")
        return _run(skill, file_path(script), [str(argument) for argument in arguments or []])

    return skill_run


def _run(skill: Skill, script: str, arguments: list[str]) -> str:
    """Return a script's output. It runs from a copy of the stored version, which was approved."""
    interpreter = _INTERPRETERS.get(Path(script).suffix)
    if script not in skill.files or not (interpreter or script in skill.executables):
        raise EtudeError(f"{skill.name} has no script {script}. skill_view lists its files.")
    with TemporaryDirectory(prefix="etude-skill-") as folder, TemporaryFile() as output:
        for name, content in skill.files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o700 if name in skill.executables else 0o600)
        command = [*filter(None, [interpreter]), str(Path(folder, script)), *arguments]
        try:
            status = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=TIMEOUT
            ).returncode
        except subprocess.TimeoutExpired:
            raise EtudeError(f"{script} timed out after {TIMEOUT} s, and was stopped.") from None
        output.seek(0)
        text = output.read(MAX_OUTPUT).decode(errors="replace")
        text += "\n[The rest is not shown.]" if output.read(1) else ""
    if status:
        raise EtudeError(f"{script} ended with status {status}: {text}")
    return text or "It printed nothing."
