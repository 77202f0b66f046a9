"""The routes, and what every answer has in common."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.serve.guard import MEGABYTE, Guard
from etude.serve.review import approvals, editor, episodes, results, skill, skills
from etude.serve.review.site import PageRequest, Site
from etude.serve.server import LOOPBACK

MAX_BODY = 16 * MEGABYTE

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

Page = Callable[[Site, PageRequest], Response]

PAGES: dict[str, Page] = {
    "/": skills.library,
    "/skills/{name}": skill.overview,
    "/skills/{name}/file": skill.file,
    "/skills/{name}/edit": editor.editor,
    "/skills/{name}/retire": approvals.ask_to_retire,
    "/queue": approvals.queue,
    "/episodes": episodes.listing,
    "/episodes/{id}": episodes.episode,
    "/savings": results.savings_page,
    "/experiments": results.experiments,
}
FORMS: dict[str, Page] = {
    "/skills/{name}/decide": approvals.decide,
    "/skills/{name}/edit": editor.submit,
    "/steps/{number}": approvals.settle_step,
}


def review_app(opened: OpenLibrary, experiments: Sequence[Path] = ()) -> ASGIApp:
    site = Site(opened, experiments)
    routes = [
        *(Route(path, _endpoint(site, page)) for path, page in PAGES.items()),
        *(Route(path, _endpoint(site, page), methods=["POST"]) for path, page in FORMS.items()),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]

    def lost(request: Request, error: Exception) -> Response:
        return site.problem("There is no such page.", 404)

    app = Starlette(routes=routes, exception_handlers={404: lost, 405: lost})
    return _with_headers(Guard(app, host=LOOPBACK, max_body=MAX_BODY))


def _endpoint(site: Site, page: Page) -> Callable[[Request], Awaitable[Response]]:
    def answer(asked: PageRequest, is_form: bool) -> Response:
        try:
            if not is_form:
                site.freshen()
            return page(site, asked)
        except EtudeError as error:
            return site.problem(str(error), 409 if is_form else 404)

    async def endpoint(request: Request) -> Response:
        is_form = request.method == "POST"
        posted = (await request.body()).decode(errors="replace")
        given = dict(parse_qsl(posted, keep_blank_values=True)) if is_form else request.query_params
        return await run_in_threadpool(
            answer, PageRequest({**given, **request.path_params}), is_form
        )

    return endpoint


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        await app(scope, receive, sending)

    return wrapped
