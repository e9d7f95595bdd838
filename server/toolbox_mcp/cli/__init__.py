"""The `toolbox-mcp` command."""

import gc


def main() -> None:
    # Start-up makes many objects and little garbage. The server turns collection on once it has loaded.
    gc.disable()
    from toolbox_mcp.cli.root import root

    root(prog_name="toolbox-mcp")
