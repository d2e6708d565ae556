"""What every request passes first: who may ask, from where, and how much."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge_clad.errors import EdgeCladError
from edge_clad.line.network import is_loopback

MAX_IMAGE_BYTES = 128 * 2**20
MAX_UPLOAD_BYTES = 256 * 2**20
_MAX_HELD_BYTES = MAX_UPLOAD_BYTES + MAX_IMAGE_BYTES
_MAX_JSON_BYTES = 2**16
_BODY_LIMITS = {
    "/inspect": MAX_IMAGE_BYTES,
    "/products/ignore": MAX_IMAGE_BYTES,
    "/products/aligned": MAX_IMAGE_BYTES,
    "/learn": MAX_UPLOAD_BYTES,
    "/correct": MAX_UPLOAD_BYTES,
    "/preview": MAX_UPLOAD_BYTES,
}
_STALL_S = 30
_MIN_TOKEN_LENGTH = 16
_FLAG_PATH = re.compile(r"/results/\d+/flag")

_SAFETY_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


Role = Literal["engineer", "operator"]


@dataclass(frozen=True)
class Tokens:
    engineer: str | None = field(default=None, repr=False)
    operator: str | None = field(default=None, repr=False)

    def check(self, host: str) -> None:
        needed = {"EDGE_CLAD_TOKEN": self.engineer} if self.engineer or self.operator or not is_loopback(host) else {}
        for name, token in (needed | ({"EDGE_CLAD_OPERATOR_TOKEN": self.operator} if self.operator else {})).items():
            if not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token or ""):
                raise EdgeCladError(
                    f"serving on {host} needs a token in {name}: {_MIN_TOKEN_LENGTH} or more ASCII "
                    "characters with no spaces, such as `openssl rand -hex 16` prints"
                )
        if self.operator and self.operator == self.engineer:
            raise EdgeCladError("EDGE_CLAD_OPERATOR_TOKEN is the same as EDGE_CLAD_TOKEN: give the operator another")

    def role_of(self, authorization: str) -> Role | None:
        def is_given(token: str | None) -> bool:
            return bool(token) and secrets.compare_digest(authorization.encode("latin-1"), f"Bearer {token}".encode())

        if not self.engineer or is_given(self.engineer):
            return "engineer"
        return "operator" if is_given(self.operator) else None


def refusal(status: int, cause: str) -> JSONResponse:
    """With a verdict, so that a program that reads nothing else still sees no good part."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"verdict": "error", "error": cause}, status, headers)


class Access:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens, self._held_bytes = app, tokens, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, limit_bytes, body_bytes = Headers(scope=scope), _BODY_LIMITS.get(scope["path"], _MAX_JSON_BYTES), 0
        too_large = HTTPException(413, f"the body is over this request's limit of {limit_bytes:,} bytes")

        async def receive_within_limits() -> Message:
            nonlocal body_bytes
            try:
                with anyio.fail_after(_STALL_S):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the body stalled for {_STALL_S} s") from None
            body_bytes += (size := len(message.get("body", b"")))
            self._held_bytes += size
            if body_bytes > limit_bytes:
                raise too_large
            if size and self._held_bytes > _MAX_HELD_BYTES:
                raise HTTPException(503, "too many large bodies are waiting: send fewer at a time")
            return message

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(each for each in _SAFETY_HEADERS if each[0] not in own)]
            await send(message)

        is_too_large = int(headers.get("content-length", 0)) > limit_bytes
        if objection := self._objection(scope, headers) or (too_large if is_too_large else None):
            return await refusal(objection.status_code, objection.detail)(scope, receive, send_safely)
        try:
            await self._app(scope, receive_within_limits, send_safely)
        finally:
            self._held_bytes -= body_bytes

    def _objection(self, scope: Scope, headers: Headers) -> HTTPException | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site can have its own name resolve to this machine, and would then count as the same origin.
        if not self._tokens.engineer and not is_loopback(_host_name(host)):
            return HTTPException(403, "without a token, the server answers only to localhost")
        if scope["method"] in ("GET", "HEAD") and (scope["path"] == "/" or scope["path"].startswith("/page/")):
            return None
        is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if is_foreign or (origin is not None and origin.partition("://")[2] != host):
            return HTTPException(403, "a page from another site may not use this station")
        scope["role"] = role = self._tokens.role_of(headers.get("authorization", ""))
        if not role:
            return HTTPException(401, "send the station's token as `Authorization: Bearer TOKEN`")
        if role == "operator" and scope["method"] not in ("GET", "HEAD") and not _FLAG_PATH.fullmatch(scope["path"]):
            return HTTPException(403, "an operator may only watch and flag: this needs the engineer's token")
        return None


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
