"""Installing a plugin for one server."""


def install_plugin(folder, module, code):
    """Lay the plugin out as pip would, and return the environment in which a server finds it."""
    metadata = folder / f"{module}-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[toolbox_mcp.plugins]\n{module} = {module}:PLUGIN\n")
    (folder / f"{module}.py").write_text(code)
    return {"PYTHONPATH": str(folder)}
