"""What an agent writes into the library. All of it waits for a person."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Literal

from etude.agent.skill_files import (
    file_content,
    file_path,
    file_text,
    require_usable,
    skill_in_scope,
)
from etude.episodes.episode import Scope, applies
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError
from etude.lifecycle.admission import propose
from etude.skills.front_matter import SkillDocument, parse_front_matter, render
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE, MAX_LENGTHS, standard_name
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.workdir.working_copy import changing_skills, sync

Action = Literal["create", "edit", "patch", "remove_file"]

MAX_CONTENT = 100_000  # characters in one call


@dataclass(frozen=True)
class EditRequest:
    action: Action
    name: str
    description: str
    content: str
    path: str
    old_text: str


def submit_request(store: Store, scope: Scope, request: EditRequest) -> str:
    """Store the change as a candidate or a proposal, and say what became of it."""
    redactor = store.redactor()
    request = _checked(request, redactor)
    sync(store)  # so that the change builds on a person's latest edit
    with changing_skills(store) as db:
        start = _blank if request.action == "create" else _latest
        skill = start(db, scope, request.name)
        files = _changed_files(skill, request, redactor)
        description = _document(files[MAIN_FILE]).description
        own = replace(skill, files=files, description=description, author=author_in(scope))
        change = propose(db, replace(own, evidence=None)).change

    if change == "unchanged":
        return f"Nothing new was saved: {skill.name} has had this very version before."
    if skill.state == "active":
        return f"Proposed a change to {skill.name}. It stays as it is until a person approves."
    return f"Saved {skill.name} as a candidate. It is not used until a person approves it."


def _checked(request: EditRequest, redactor: Redactor) -> EditRequest:
    for field, limit in (("content", MAX_CONTENT), ("description", MAX_LENGTHS["description"])):
        if len(getattr(request, field)) > limit:
            raise EtudeError(f"The {field} is over the limit of {limit:,} characters. Shorten it.")
    if any(redactor.text(text) != text for text in (request.name, request.path)):
        raise EtudeError("The name or path seems to hold a secret. Choose another.")
    return replace(
        request,
        name=request.name.strip(),
        path=file_path(request.path),
        description=redactor.text(request.description.strip()),
    )


def author_in(scope: Scope) -> str:
    """Return the author's name for a scope's agent, so that none builds on another's drafts."""
    labels = json.dumps(dict(scope), sort_keys=True).encode()
    return f"agent-{hashlib.sha256(labels).hexdigest()[:12]}" if scope else "agent"


def _blank(db: Transaction, scope: Scope, name: str) -> Skill:
    if name != standard_name(name):
        raise EtudeError(f"A name is lowercase words joined by hyphens: {standard_name(name)}.")
    for other in db.skills.load(name=name):
        advice = ', or change it with "edit" or "patch"' if applies(other.scope, scope) else ""
        raise EtudeError(f"The name {name} is taken. Choose another{advice}.")
    files = {MAIN_FILE: render({"name": name}, "")}
    return Skill(name, "", "guide", files, author_in(scope), scope)


def _latest(db: Transaction, scope: Scope, name: str) -> Skill:
    """Return the version to build on: the agent's waiting proposal, so that its changes add up."""
    skill = skill_in_scope(db, scope, name)
    if (skill.state, skill.author) != ("candidate", author_in(scope)):
        require_usable(skill)
    for entry in db.versions.history(name):
        if (entry.mark, entry.author) == ("proposed", author_in(scope)):
            return db.skills.find_version(name, max(entry.version, skill.version))
    return skill


def _changed_files(skill: Skill, request: EditRequest, redactor: Redactor) -> dict[str, bytes]:
    files, path = dict(skill.files), request.path
    if request.action == "create" and (path != MAIN_FILE or not request.content.strip()):
        raise EtudeError('"create" needs the instructions as content. Add other files with "edit".')
    if request.action == "remove_file":
        if path == MAIN_FILE:
            raise EtudeError(f"A skill needs its {MAIN_FILE}. Only a person can retire a skill.")
        file_content(skill, path)
        del files[path]
    elif request.action == "patch":
        files[path] = redactor.text(_patched(file_text(skill, path), request)).encode()
    elif request.content:
        text = _with_front_matter(skill, request.content) if path == MAIN_FILE else request.content
        files[path] = redactor.text(text).encode()
    elif not request.description:
        raise EtudeError('"edit" needs new content or a new description.')
    if request.description or files[MAIN_FILE] != skill.files[MAIN_FILE]:
        files[MAIN_FILE] = _completed(files[MAIN_FILE], skill, request.description)
    return files


def _patched(text: str, request: EditRequest) -> str:
    old_text = request.old_text.replace("\r\n", "\n")
    if not old_text:
        raise EtudeError('"patch" needs old_text: the text to replace.')
    if (count := text.count(old_text)) != 1:
        advice = "Give more of the text around it" if count else "Copy it exactly"
        raise EtudeError(f"old_text occurs {count} times in {request.path}, not once. {advice}.")
    return text.replace(old_text, request.content)


def _with_front_matter(skill: Skill, content: str) -> str:
    """Return a whole `SKILL.md`, since models send either that or only its body."""
    if _document(content.encode()).fields:
        return content
    front = file_text(skill, MAIN_FILE).removesuffix(_document(skill.files[MAIN_FILE]).body)
    return f"{front.rstrip()}\n\n{content.strip()}\n".lstrip()


def _completed(content: bytes, skill: Skill, description: str) -> bytes:
    """Return a `SKILL.md` with the skill's name, and the new description or else the old one."""
    document = _document(content)
    description = description or document.text("description") or skill.description
    if not description:
        raise EtudeError("A skill needs a description: what it does, and when to use it.")
    if (document.text("name"), document.text("description")) == (skill.name, description):
        return content
    fields = {**document.fields, "name": skill.name, "description": description}
    return render(fields, document.body)


def _document(content: bytes) -> SkillDocument:
    return parse_front_matter(content, MAIN_FILE)
