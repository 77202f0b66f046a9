"""Where a request goes, and which headers belong to one hop alone."""

from collections.abc import Iterable

import httpx2

from etude.errors import EtudeError

ONE_HOP = {b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization"}
ONE_HOP |= {b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade"}

RawHeaders = list[tuple[bytes, bytes]]


class Upstream:
    def __init__(self, base: str) -> None:
        example = "Give the base URL that the client used, such as https://api.openai.com/v1."
        try:
            self.url = httpx2.URL(base.strip())
        except httpx2.InvalidURL:
            raise EtudeError(f"--upstream is not a URL. {example}") from None
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise EtudeError(f"--upstream does not start with http:// or https://. {example}")
        if self.url.userinfo:
            raise EtudeError("--upstream holds a password. Leave it out: the client sends its own.")
        self._path = self.url.raw_path.partition(b"?")[0].rstrip(b"/")

    def __str__(self) -> str:
        """Return the URL without the query, which may hold a key."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}{self._path.decode()}"

    def url_for(self, path: bytes, query: bytes) -> httpx2.URL:
        """Return the upstream's URL for a path, which may repeat its base path or last `/v1`."""
        if not path.startswith(self._path + b"/"):
            repeats = self._path.endswith(b"/v1") and path.startswith(b"/v1/")
            path = self._path + (path.removeprefix(b"/v1") if repeats else path)
        query = b"&".join(filter(None, [query, self.url.query]))
        return self.url.copy_with(raw_path=path + b"?" + query if query else path)


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> RawHeaders:
    headers = list(headers)
    named = b",".join(value for name, value in headers if name.lower() == b"connection")
    dropped = {*ONE_HOP, *also_dropped, *(name.strip() for name in named.lower().split(b","))}
    return [(name, value) for name, value in headers if name.lower() not in dropped]
