"""Checks that precede routing: the token or else the origin, the content type and the body size."""

from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastmu2v.serving.schemas import MAX_BODY_BYTES, build_error_detail

ASSETS_PATH = "/assets"
_PUBLIC_PATHS = {"/", "/page.js", "/health", "/docs", "/openapi.json"}  # they expose no data
_SECURITY_HEADERS = [(b"x-frame-options", b"DENY"), (b"x-content-type-options", b"nosniff")]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class AccessMiddleware:
    """Plain ASGI, since Starlette's `BaseHTTPMiddleware` costs more than a recommendation."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > MAX_BODY_BYTES:
                text = f"The body exceeds {MAX_BODY_BYTES:,} bytes. Split the request."
                raise HTTPException(413, build_error_detail(text, "body"))
            return message

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        try:
            self._validate_headers(scope["path"], scope["method"], Headers(scope=scope))
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await response(scope, receive, send_with_security_headers)
        await self._app(scope, receive_within_limit, send_with_security_headers)

    def _validate_headers(self, path: str, method: str, headers: Headers) -> None:
        if not self._token:
            _require_local_origin(method, headers)
        elif path not in _PUBLIC_PATHS and not path.startswith(f"{ASSETS_PATH}/"):
            _require_token(self._token, headers)
        # A cross-origin page needs a CORS preflight to send this type, and none is ever granted.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if method == "POST" and media_type != "application/json":
            detail = build_error_detail("Send application/json.", "header", "content-type")
            raise HTTPException(415, detail)


def _require_token(token: str, headers: Headers) -> None:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    is_valid = compare_digest(credentials.encode("latin-1"), token.encode())
    if scheme.lower() != "bearer" or not is_valid:
        detail = build_error_detail("Send the token as `Bearer TOKEN`.", "header", "authorization")
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _require_local_origin(method: str, headers: Headers) -> None:
    """With DNS rebinding, another site resolves to 127.0.0.1, but `Host` still has its name."""
    host, hostname = headers.get("host", ""), ""
    with suppress(ValueError):
        hostname = urlsplit(f"//{host}").hostname or ""
    if not is_loopback(hostname):
        message = "Without a token, only localhost is served. Set FASTMU2V_TOKEN for other hosts."
        raise HTTPException(403, build_error_detail(message, "header", "host"))
    if method != "GET" and headers.get("origin", f"//{host}").partition("//")[2] != host:
        message = "Cross-origin pages may not post."
        raise HTTPException(403, build_error_detail(message, "header", "origin"))
