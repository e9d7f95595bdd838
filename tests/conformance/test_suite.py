"""The official MCP conformance suite, against a server with the fixtures of tools.yaml."""

import json

import pytest
import yaml

from tests.conformance.fixtures import CONFIG, install_scripted_plugin
from tests.support.npm import npm_folder, run_node

SUITE = "node_modules/@modelcontextprotocol/conformance"


@pytest.mark.parametrize(("version", "count"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_every_scenario_passes(serve, tmp_path, version, count):
    folder = tmp_path / "config"
    folder.mkdir()
    (folder / "tools.yaml").write_text(CONFIG.read_text())
    server = serve(None, "--config-folder", folder, env=install_scripted_plugin(tmp_path / "plugin"))
    requirements = yaml.safe_load((npm_folder() / SUITE / f"requirements/{version}.yaml").read_text())
    scored = requirements["server"]
    unscored = [
        each["scenario"]
        for each in requirements["not_scored"]
        # Resuming a broken stream is optional, and the extensions are not implemented.
        if each["leg"] == "server"
        and each["reason"] != "extension"
        and each["scenario"] != "server-sse-polling"
    ]

    results = tmp_path / "results"
    command = ("server", "--url", f"{server.url}/mcp", "--requirements", version, "--output-dir", results)
    run = run_node(f"{SUITE}/dist/index.js", *command)
    faults = {name: found for name in scored + unscored if (found := faults_of(results, name))}
    print(
        f"\n{version}: {len(set(scored) - set(faults))}/{len(scored)} scored; unscored: {', '.join(unscored)}"
    )

    assert faults == {}
    assert (len(scored), run.returncode) == (count, 0), run.stdout + run.stderr
    assert "Traceback" not in server.logs()


def faults_of(results, scenario):
    """Warnings count too, and so does a scenario in which nothing was checked."""
    [report] = results.glob(f"server-{scenario}-2[0-9][0-9][0-9]-*T*/checks.json")
    checks = json.loads(report.read_text())
    faults = [
        f"{each['id']}: {each.get('errorMessage')}"
        for each in checks
        if each["status"] in ("FAILURE", "WARNING")
    ]
    return faults if faults or any(each["status"] == "SUCCESS" for each in checks) else ["no check succeeded"]
