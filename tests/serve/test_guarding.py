import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from etude import EtudeError
from etude.serve.guard import MEGABYTE, Guard


async def echo(request):
    return JSONResponse({"size": len(await request.body()), "headers": dict(request.headers)})


def client(host="127.0.0.1", **options):
    app = Starlette(routes=[Route("/{path:path}", echo, methods=["GET", "POST"])])
    return TestClient(Guard(app, host=host, max_body=MEGABYTE, **options), "http://localhost:81")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "127.0.0.1:81"}, 200),
        ({"host": "[::1]:81"}, 200),
        ({"host": "LOCALHOST"}, 200),
        ({"host": "rebound.example:81"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": "[broken"}, 403),
        ({"origin": "http://localhost:81"}, 200),
        ({"origin": "http://localhost:82"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
    ],
)
def test_on_loopback_only_programs_and_its_own_pages_may_post(headers, status):
    assert client().post("/", headers=headers).status_code == status


@pytest.mark.parametrize(("use", "status"), [("document", 200), ("iframe", 403), ("script", 403)])
def test_another_site_may_link_and_no_more(use, status):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": use}
    assert client().get("/", headers=headers).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "team.example"])
def test_elsewhere_a_token_must_be_set(host):
    with pytest.raises(EtudeError, match="needs a token"):
        client(host)


@pytest.mark.parametrize(
    "header", [{"authorization": "Bearer k3y"}, {"x-api-key": "k3y"}, {"x-etude-token": "k3y"}]
)
def test_the_token_admits_and_goes_no_further(header):
    headers = {"host": "team.example", "authorization": "Bearer theirs"} | header
    reply = client("0.0.0.0", token="k3y").post("/", headers=headers)
    assert reply.status_code == 200
    assert "k3y" not in reply.text
    assert ("theirs" in reply.text) == ("authorization" not in header)


def test_without_the_token_only_open_paths_answer():
    guarded = client(token="k3y", open_paths=["/health"])
    assert guarded.get("/").status_code == 401
    assert guarded.get("/", headers={"authorization": "Bearer k3"}).status_code == 401
    assert guarded.get("/health").status_code == 200


def test_a_body_past_the_limit_is_refused_with_or_without_a_length():
    assert client().post("/", content=b"x" * MEGABYTE).json()["size"] == MEGABYTE
    for body in (b"x" * (MEGABYTE + 1), iter([b"x" * MEGABYTE, b"x"])):
        reply = client().post("/", content=body)
        assert reply.status_code == 413
        assert "limit of 1 MB" in reply.text
