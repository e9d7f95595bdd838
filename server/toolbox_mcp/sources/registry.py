"""The native source types, by the module that defines each as `SOURCE`. A module is imported on first use."""

NATIVE_SOURCES = {
    "http": "toolbox_mcp.sources.http",
    "mysql": "toolbox_mcp.sources.mysql",
    "postgres": "toolbox_mcp.sources.postgres",
    "sqlite": "toolbox_mcp.sources.sqlite",
}
