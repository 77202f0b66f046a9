"""Progressive disclosure: names and descriptions in the prompt, and the rest through tools."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from pydantic import ValidationError, validate_call

from etude.agent.skill_edits import Action, EditRequest, submit_request
from etude.agent.skill_files import view
from etude.agent.skill_index import entry, skill_index
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.lifecycle.uses import record_prompt
from etude.recall.skills import SkillIndex
from etude.store.database import Store
from etude.text.tokens import estimate_tokens

SEARCH_RESULTS = 5

P = ParamSpec("P")


def index_for_prompt(store: Store, index: SkillIndex, task: str, budget: int, scope: Scope) -> str:
    text = skill_index(index, task, budget, scope)
    record_prompt(store, estimate_tokens(text))
    return text


def skill_tools(store: Store, index: SkillIndex, scope: Scope) -> list[Callable[..., str]]:
    """Return the tools for skills. Their signatures and docstrings are written for a model."""
    scope = dict(scope)

    def skill_view(name: str, path: str = "SKILL.md", page: int = 1) -> str:
        """Read a skill's instructions, or another of its files. Do so before a task that it fits.

        Args:
            name: The skill's name, as the index or skill_search gave it.
            path: A file in the skill's folder, such as references/notes.md.
            page: Which page of a long file to read.
        """
        return view(store, scope, name, path, page)

    def skill_search(query: str) -> str:
        """Find the skills that bear on a task, best first, with their descriptions.

        Args:
            query: The task or problem in plain words, with any names of tools, formats or errors.
        """
        matches = index.search(query, SEARCH_RESULTS, scope)
        if not matches:
            return "No skill matches. Try other words, or go on without a skill."
        entries = [entry(match.name, match.description) for match in matches]
        return "\n".join([*entries, "Read one with skill_view(name)."])

    def skill_manage(
        action: Action,
        name: str,
        description: str = "",
        content: str = "",
        path: str = "SKILL.md",
        old_text: str = "",
    ) -> str:
        """Propose a new skill, or a change to one. It takes effect only if a person approves it.

        Write what would help with other tasks of the kind, and leave out this task's own values.

        Args:
            action: "create" makes a skill of description and content. "edit" replaces or adds the
                file at path, or changes only the description. "patch" replaces old_text with
                content. "remove_file" removes the file at path.
            name: Lowercase words joined by hyphens, such as rotate-api-keys.
            description: What the skill does, and when to use it.
            content: The new text. For SKILL.md, the instructions in Markdown.
            path: A file in the skill's folder, such as references/notes.md.
            old_text: For "patch", text that occurs exactly once in the file.
        """
        request = EditRequest(action, name, description, content, path, old_text)
        return submit_request(store, scope, request)

    return [
        _errors_as_text(skill_view),
        _errors_as_text(skill_search),
        _errors_as_text(skill_manage),
    ]


def _errors_as_text(tool: Callable[P, str]) -> Callable[P, str]:
    """Wrap a tool to return its errors: a model can correct what it reads, but not an exception."""
    checked: Callable[..., str] = validate_call(tool)
    names = list(inspect.signature(tool).parameters)

    @functools.wraps(tool)
    def answer(*args: P.args, **kwargs: P.kwargs) -> str:
        given = dict(zip(names, args, strict=False)) | kwargs
        try:
            # Some frameworks pass null for an argument that the model left out.
            return checked(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return f"Error: {'; '.join(faults)}."
        except UnicodeEncodeError:
            return "Error: an argument holds half of a character. Send it again as whole text."
        except EtudeError as error:
            return f"Error: {error}"

    return answer
