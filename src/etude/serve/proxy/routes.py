"""The routes that the proxy answers itself."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from etude.errors import EtudeError
from etude.library.traffic.exchange import Exchange
from etude.library.traffic.labels import CONVERSATION
from etude.library.traffic.relay import Relay

PREFIX = "/etude/"
HEALTH = f"{PREFIX}health"
LAST_BYTES_SECONDS = 2
ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}


class OutcomeReport(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    conversation: str = Field(min_length=1)
    success: StrictBool | None
    scope: dict[str, str] = {}


def refusal(status: int, reason: str) -> Response:
    """Return an error in a shape that the SDKs of both providers read."""
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    error = {"type": kind, "message": reason, "code": None, "param": None}
    return JSONResponse({"type": "error", "error": error}, status)


class OwnRoutes:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._flying: dict[asyncio.Future[None], str | None] = {}
        relay.metrics.in_flight.set_function(lambda: len(self._flying))
        self.table = [
            Route(HEALTH, self._health),
            Route(f"{PREFIX}metrics", self._metrics),
            Route(f"{PREFIX}shadow", self._shadow),
            Route(f"{PREFIX}outcome", self._outcome, methods=["POST"]),
        ]

    @contextmanager
    def in_flight(self, exchange: Exchange) -> Iterator[None]:
        landed = asyncio.get_running_loop().create_future()
        self._flying[landed] = exchange.labels.conversation
        try:
            yield
        finally:
            del self._flying[landed]
            landed.set_result(None)

    async def settled(self, conversation: str | None = None) -> None:
        """Wait for turns in flight, since a client may act on a stream before it has closed."""
        flying = [turn for turn, name in self._flying.items() if conversation in (None, name)]
        if flying:
            await asyncio.wait(flying, timeout=LAST_BYTES_SECONDS)

    async def _health(self, _: Request) -> Response:
        return JSONResponse({"status": "ok", "mode": self._relay.mode})

    def _metrics(self, _: Request) -> Response:
        """Starlette calls this in a thread, which may wait for the library."""
        return Response(
            generate_latest(self._relay.metrics.registry), media_type=CONTENT_TYPE_LATEST
        )

    async def _shadow(self, _: Request) -> Response:
        if not self._relay.shadow:
            return refusal(404, "There is no such report. Start the proxy with --mode shadow.")
        await self.settled()
        await asyncio.to_thread(self._relay.flush)
        return JSONResponse(self._relay.shadow.as_json())

    async def _outcome(self, request: Request) -> Response:
        try:
            said = OutcomeReport.model_validate_json(await request.body())
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "The body"
            example = '{"conversation": "ticket-77", "success": true}'
            return refusal(400, f"{place}: {first['msg']}. Send JSON such as {example}.")
        await self.settled(said.conversation)
        try:
            if not await asyncio.to_thread(self._relay.flush):
                raise EtudeError("The library is busy. Try again.")
            set_outcome = self._relay.recorder.set_outcome
            id = await asyncio.to_thread(set_outcome, said.conversation, said.scope, said.success)
        except EtudeError as error:
            return refusal(503, str(error))
        if id is None:
            advice = f"Its requests must give that id in {CONVERSATION}."
            return refusal(404, f"No such conversation is recorded. {advice}")
        return JSONResponse({"episode": id, "success": said.success})
