"""The `toolbox-mcp` command."""

import gc
import os


def main() -> None:
    # Start-up makes many objects and little garbage. The server turns collection on once it has loaded.
    gc.disable()
    # Pydantic would read the metadata of every installed package, and show passwords to any plugin it found.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from toolbox_mcp.cli.root import root

    root(prog_name="toolbox-mcp")
