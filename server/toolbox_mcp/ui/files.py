"""The UI's files, and the headers that confine them."""

from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "cache-control": "no-cache",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}

# With Trusted Types required and no policy for them, the browser refuses to turn any string into markup.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; frame-src 'self'; "
    "img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# An App's code runs here, so the document has no origin however it is opened. It adds the App's own limits.
_FRAME_POLICY = "sandbox allow-scripts; frame-ancestors 'self'"


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in _MEDIA_TYPES}


async def file_response(request: Request) -> Response:
    name = request.path_params["name"] or "index.html"
    if name not in _files():
        return JSONResponse({"error": "no such route"}, 404)
    policy = _FRAME_POLICY if name == "frame.html" else _PAGE_POLICY
    headers = {**_HEADERS, "content-security-policy": policy}
    return Response(_files()[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])
