"""Which version a request speaks, and whether it says so consistently."""

from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError
from toolbox_mcp.protocol.link import Link
from toolbox_mcp.protocol.params import Meta
from toolbox_mcp.protocol.routing_headers import check_header, mismatch
from toolbox_mcp.protocol.versions import LATEST_HANDSHAKE, Version, find_version


def version_of(link: Link) -> Version:
    """The version that is known without reading the message."""
    if link.routed and (header := link.headers.get("mcp-protocol-version")) is not None:
        return find_version(header)
    return link.session.version if link.session else LATEST_HANDSHAKE


def negotiate(link: Link, method: str, meta: Meta) -> Version:
    if meta.version is None:
        version = version_of(link)
    elif link.routed and link.headers.get("mcp-protocol-version", meta.version) != meta.version:
        raise mismatch("the mcp-protocol-version header differs from the version in params._meta")
    else:
        version = find_version(meta.version)

    if version.stateless:
        if meta.version is None or meta.capabilities is None:
            needed = "io.modelcontextprotocol/protocolVersion and io.modelcontextprotocol/clientCapabilities"
            raise RpcError(INVALID_PARAMS, f"on MCP {version.name}, params._meta needs {needed}", status=400)
        if link.routed:
            check_header(link.headers, "mcp-protocol-version", version.name)
            check_header(link.headers, "mcp-method", method)
    return version
