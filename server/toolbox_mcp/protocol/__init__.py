"""Everything on the wire: JSON-RPC, the MCP versions, and the HTTP, SSE and stdio transports."""
