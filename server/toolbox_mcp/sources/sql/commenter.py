"""The sqlcommenter prefix, which ties a line in a database's log to its tool and trace."""

from urllib.parse import quote

from toolbox_mcp import __version__
from toolbox_mcp.plugin import Call


def comment_for(system: str, call: Call, traceparent: str | None) -> str:
    """Values are percent-encoded, so none can end the comment."""
    tags = {
        "db.system.name": system,
        "server": f"toolbox-mcp/{__version__}",
        "tool.name": call.name,
        "traceparent": traceparent,
    }
    pairs = ",".join(f"{key}='{quote(value, safe='')}'" for key, value in tags.items() if value)
    return f"/*{pairs}*/ "
