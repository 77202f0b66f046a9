"""Editing a skill: the form, the preview that asks, and saving."""

import re
from itertools import groupby

from starlette.responses import Response

from etude.errors import EtudeError
from etude.library import editing, versions
from etude.library.editing import SkillEdit
from etude.library.opened import Seen
from etude.library.skill_text import OWN_FILES, changes, editable_texts
from etude.serve.review.approvals import after_deciding
from etude.serve.review.site import PageRequest, Site

FILE_PREFIX, FIELD_PREFIX = "file:", "field:"


def editor(site: Site, asked: PageRequest) -> Response:
    return _editor(site, asked, asked.number("version"), SkillEdit())


def submit(site: Site, asked: PageRequest) -> Response:
    """Preview an edit, or save one that was previewed. Whatever goes wrong, it is given back."""
    texts, values = _posted(asked, FILE_PREFIX), _posted(asked, FIELD_PREFIX)
    wanted = SkillEdit(texts, values, retell=bool(asked["retell"]))
    seen = Seen(asked["name"], asked.number("version"), asked["view"])
    action = asked.choice("action", ("save", "approve", "back"))
    try:
        site.check_token(asked)
        if action == "back":
            return _given_back(site, asked, wanted, "")
        if not action:
            return _preview(site, asked, seen, wanted)
        saved = editing.save_edit(site.opened, seen, wanted, approve=action == "approve")
    except EtudeError as error:
        try:
            return _given_back(site, asked, wanted, str(error))
        except EtudeError:
            return site.problem(f"{error} Your edit was not saved.", 409, texts | values)
    if saved.version not in (seen.version, asked.number("current")):
        return after_deciding(asked, "edit", saved.version)
    return after_deciding(asked, "approve" if action == "approve" else "nothing", saved.version)


def _posted(asked: PageRequest, prefix: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix): re.sub(r"\r\n?", "\n", text)
        for name, text in asked.items()
        if name.startswith(prefix)
    }


def _preview(site: Site, asked: PageRequest, seen: Seen, wanted: SkillEdit) -> Response:
    version = versions.find_version(site.opened, seen.name, seen.version)
    preview = editing.preview_edit(site.opened, seen, wanted)
    return site.page(
        "preview.html", v=version, skill=version.skill, wanted=wanted, asked=asked, **vars(preview)
    )


def _given_back(site: Site, asked: PageRequest, wanted: SkillEdit, error: str) -> Response:
    """Offer the edit again, on top of the version in use if the skill has moved on."""
    then = versions.find_version(site.opened, asked["name"], asked.number("version"))
    seen = versions.find_version(site.opened, asked["name"], asked.number("current")).skill
    now = then.skill if then.status == "proposed" else then.current
    is_outdated = then.view != asked["view"]
    return _editor(
        site,
        asked,
        now.version,
        editing.only_changes(wanted, then.skill),
        200 if not error else 409 if is_outdated else 422,
        error=error,
        is_outdated=is_outdated,
        meanwhile=changes(seen, then.current, site.policy),
    )


def _editor(
    site: Site, asked: PageRequest, number: int, typed: SkillEdit, status: int = 200, **more: object
) -> Response:
    version = versions.find_version(site.opened, asked["name"], number)
    is_one_file = asked["path"] in version.skill.files
    fields = [] if is_one_file else editing.fields_of(version.skill)
    texts = editable_texts(version.skill, [asked["path"]] if is_one_file else OWN_FILES)
    values = {"error": "", "is_outdated": False, "meanwhile": []} | more
    return site.page(
        "edit.html",
        status,
        v=version,
        skill=version.skill,
        groups=[(group, list(own)) for group, own in groupby(fields, lambda field: field.group)],
        texts=texts | dict(typed.texts),
        typed=typed,
        asked=asked,
        **values,
    )
