"""Which Host and Origin headers are served, and what browsers are told about it."""

import ipaddress
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

_EXPOSED = "Mcp-Session-Id, WWW-Authenticate, Retry-After"


def host_name(host: str) -> str:
    """A Host header without its port."""
    host = host.lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def is_host_allowed(host: str, allowed_hosts: Collection[str]) -> bool:
    return "*" in allowed_hosts or _is_listed(host, allowed_hosts)


def is_origin_allowed(origin: str, allowed_origins: Collection[str]) -> bool:
    return any(allowed == "*" or allowed.lower().rstrip("/") == origin.lower() for allowed in allowed_origins)


def is_own_origin(origin: str, host: str, allowed_hosts: Collection[str], public_url: str | None) -> bool:
    """Whether the request comes from a page of this server, such as its UI.

    That Origin equals Host is not enough: it does too after DNS rebinding. The name must also be one that an
    outsider cannot point here.
    """
    origin = origin.lower()
    if public_url and origin == "{}://{}".format(*urlsplit(public_url.lower())[:2]):
        return True
    if origin not in (f"http://{host.lower()}", f"https://{host.lower()}"):
        return False
    return host_name(host) == "localhost" or _is_address(host_name(host)) or _is_listed(host, allowed_hosts)


def cors_headers(origin: str) -> dict[str, str]:
    return {
        "access-control-allow-origin": origin,
        "access-control-expose-headers": _EXPOSED,
        "vary": "Origin",
    }


def preflight_headers(request_headers: Mapping[str, str]) -> dict[str, str]:
    # Token and parameter headers are named by the catalog, so allow whichever the page asks for.
    return {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": request_headers.get("access-control-request-headers", ""),
        "access-control-max-age": "300",
    }


def _is_listed(host: str, allowed_hosts: Collection[str]) -> bool:
    return any(host_name(host) in (allowed.lower(), host_name(allowed)) for allowed in allowed_hosts)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
