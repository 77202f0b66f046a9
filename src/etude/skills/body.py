"""Reading the JSON file that holds a strategy or a workflow, which people edit."""

import json
from typing import Annotated, TypeVar

from pydantic import BaseModel, StringConstraints, ValidationError

from etude.errors import EtudeError
from etude.text.decoding import decode_text

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

Body = TypeVar("Body", bound=BaseModel)


def parse_body(form: type[Body], content: bytes, place: str, newest: int, needs: str) -> Body:
    """Return the file as an instance of `form`, or raise EtudeError naming `place`.

    `newest` is the last format that is understood, and `needs` names the required fields.
    """
    try:
        values = json.loads(decode_text(content))
    except (ValueError, RecursionError) as error:
        raise EtudeError(f"{place} is not valid JSON: {error}. Correct that line.") from None
    if not isinstance(values, dict):
        raise EtudeError(f"{place} must hold one JSON object, with {needs}.")
    written_as = values.get("format", newest)
    if isinstance(written_as, int) and written_as > newest:
        raise EtudeError(
            f"{place} has format {written_as}, and this Etude reads up to {newest}. Upgrade Etude."
        )
    try:
        return form.model_validate_json(json.dumps(values))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the file"
        raise EtudeError(f"{place}: {field:.200}: {first['msg']}. Correct that field.") from None
