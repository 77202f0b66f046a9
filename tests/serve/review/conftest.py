import re
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import pytest
from reviewing import paying_library, small_library
from starlette.testclient import TestClient

from etude.serve.review import site
from etude.serve.review.app import review_app


class Page(HTMLParser):
    """An answer, with its forms filled in as a browser would post them."""

    def __init__(self, visitor, reply):
        super().__init__()
        self.visitor, self.status, self.html = visitor, reply.status_code, reply.text
        self.forms, self.links, self.tags, self._area = {}, [], [], None
        self.feed(self.html)
        self.text = " ".join(unescape(re.sub(r"<[^>]*>", "", self.html)).split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.append(tag)
        self.links += [given["href"]] if tag == "a" and "href" in given else []
        if tag == "form":
            self._form = self.forms.setdefault(given["action"], {})
        elif tag == "input":
            self._form[given["name"]] = given["value"]
        elif tag == "textarea":
            self._area = given.get("name")

    def handle_data(self, data):
        if self._area:
            self._form[self._area], self._area = data.removeprefix("\n"), None

    def post(self, target, action, **more):
        fields = self.forms[target] | {"action": action} | more
        data = {key: value.replace("\n", "\r\n") for key, value in fields.items()}
        return Page(self.visitor, self.visitor.client.post(target, data=data))

    def save(self, target, action="save", **more):
        """Asks for an edit's preview and, if that is given, agrees to it."""
        preview = self.post(target, "preview", **more)
        return preview.post(target, action) if preview.status == 200 else preview


class Visitor:
    def __init__(self, library):
        self.library = library
        self.restart()

    def restart(self):
        self.client = TestClient(
            review_app(self.library._opened, [Path("experiment")]), "http://localhost"
        )

    def __call__(self, path):
        return Page(self, self.client.get(path))


@pytest.fixture
def library(own_folder, monkeypatch):
    monkeypatch.setattr(site, "PATIENCE", 600)  # so that a loaded machine changes nothing
    return small_library()


@pytest.fixture
def store(library):
    return library._store


@pytest.fixture
def visit(library):
    return Visitor(library)


@pytest.fixture
def paying(own_folder, monkeypatch):
    """A visitor of the library with `pay-back`."""
    monkeypatch.setattr(site, "PATIENCE", 600)
    return Visitor(paying_library())
