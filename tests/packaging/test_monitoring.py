"""The chart's alerts and dashboard, against promtool and a real Prometheus."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.ports import free_port
from tests.support.programs import ROOT, program
from tests.support.waiting import eventually
from toolbox_mcp import telemetry
from toolbox_mcp.telemetry import instruments

SWITCHES = ",".join(
    f"monitoring.{part}.enabled=true" for part in ("serviceMonitor", "prometheusRule", "dashboard")
)
ALERT_CASES = Path(__file__).with_name("alert_cases.yaml")


@pytest.fixture(scope="module")
def objects():
    settings = f"{SWITCHES},monitoring.labels.release=stack,watchNamespaces={{travel}}"
    command = [program("helm"), "template", "release", ROOT / "charts/toolbox-operator", "--set", settings]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.load_all(text, yaml.CSafeLoader)
        if each
    }


@pytest.fixture(scope="module")
def operator_metrics():
    """This process stands in for the operator, which needs a cluster, and records with its instruments."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with telemetry.OperatorPass("travel"):
                instruments.OPERATOR_WRITES.add("ConfigMap")
            instruments.DROPPED.add("logs")
            self.send_response(200)
            self.send_header("content-type", telemetry.METRICS_CONTENT_TYPE)
            self.end_headers()
            self.wfile.write(telemetry.metrics_text().encode())

        def log_message(self, *_):
            pass

    instruments.OPERATOR_LEADER.watch(lambda: {(): 1})
    instruments.OPERATOR_OBJECTS.watch(lambda: {("travel", "Tool", "True"): 2})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def query(serve_module, operator_metrics, tmp_path_factory):
    """Makes some traffic, and asks a Prometheus that scrapes it."""
    documents = [MEMORY, sqlite_tool("parse", "SELECT json(?)", parameters=[parameter("text")])]
    documents += [sqlite_tool("picky", "SELECT ?", parameter("number", "integer")), sqlite_tool("idle")]
    server = serve_module(documents)
    server.rewrite(documents)
    jobs = [
        {
            "job_name": job,
            "static_configs": [{"targets": [f"127.0.0.1:{port}"], "labels": {"namespace": "travel"}}],
        }
        for job, port in (("toolbox-mcp", server.admin_port), ("toolbox-operator", operator_metrics))
    ]
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    (folder / "config").write_text(
        json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": jobs})
    )

    def query(expression):
        server.rows("parse", text="1")
        server.error("parse", text="{")
        server.error("picky", number="many")
        server.post("no/such/method")
        try:
            response = server.http.post(f"http://{address}/api/v1/query", data={"query": expression})
        except httpx.ConnectError:
            return []
        assert response.is_success, response.text
        return [sample for sample in response.json()["data"]["result"] if sample["value"][1] != "NaN"]

    flags = ["--config.file=config", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([program("prometheus"), *flags], cwd=folder) as prometheus:
        yield query
        prometheus.kill()


def filled(expression):
    return re.sub(r"\$__(rate_interval|range)", "1m", expression).replace("$namespace", "travel")


def all_find_data(query, expressions):
    for expression in expressions:
        assert query(expression), f"no data for {expression}"
    return True


def test_every_query_of_the_dashboard_finds_data(objects, query):
    dashboard = json.loads(objects["ConfigMap", "release-dashboard"]["data"]["toolbox-operator.json"])
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(expressions) > 10
    eventually(lambda: all_find_data(query, map(filled, expressions)), 60, 0.2)

    def tools_in(title):
        [panel] = [each for each in dashboard["panels"] if each["title"] == title]
        samples = query(filled(panel["targets"][0]["expr"]))
        return {each["metric"]["gen_ai_tool_name"]: float(each["value"][1]) for each in samples}

    assert tools_in("Share of calls that fail, by tool")["picky"] == 1
    assert tools_in("Tools that have not run").keys() == {"picky", "idle"}


def test_every_metric_that_an_alert_names_is_really_exported(objects, query):
    rules = [
        rule for group in objects["PrometheusRule", "release"]["spec"]["groups"] for rule in group["rules"]
    ]
    expressions = re.sub(r"by \(.*?\)", "", " ".join(rule["expr"] for rule in rules))
    names = set(re.findall(r"\b(?:toolbox|mcp_server)_\w+", expressions))
    assert len(names) > 5
    eventually(lambda: all_find_data(query, names), 60, 0.2)


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_cluster(objects, tmp_path):
    spec = objects["PrometheusRule", "release"]["spec"]
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(spec))
    cases = yaml.safe_load(ALERT_CASES.read_text())
    alerts = {name: name.partition(",")[0] for name in cases if name != "healthy"}
    assert {*alerts.values(), "ToolboxToolsUnused"} == {
        rule["alert"] for group in spec["groups"] for rule in group["rules"]
    }
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "name": name,
            "interval": "1m",
            "input_series": [
                {"series": key, "values": each} for key, each in (cases["healthy"] | series).items()
            ],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": "30m",
                    "exp_samples": []
                    if name == "healthy"
                    else [{"labels": f'{{alertname="{alerts[name]}"}}', "value": 1}],
                }
            ],
        }
        for name, series in cases.items()
    ]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["alerts.yaml"], "tests": tests}))
    for words in (["check", "rules", "alerts.yaml"], ["test", "rules", "tests.yaml"]):
        done = subprocess.run([program("promtool"), *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_only_a_tool_that_was_served_for_a_week_and_did_not_run_is_unused(objects, tmp_path):
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(objects["PrometheusRule", "release"]["spec"]))
    # A sample a day: whether the tool was served, and how often it had run.
    tools = {
        "never": ("1x9", "_x9"),
        "long_ago": ("1x9", "5x9"),
        "busy": ("1x9", "0+5x9"),
        "once_on_a_pod_that_is_gone": ("1x9", "_x5 1"),
        "new": ("_x5 1x4", "_x9"),
    }
    metrics = ("toolbox_tool_served", "toolbox_tool_execution_duration_seconds_count")
    series = [
        {"series": f'{metric}{{namespace="{name}", gen_ai_tool_name="{name}"}}', "values": values}
        for name, samples in tools.items()
        for metric, values in zip(metrics, samples, strict=True)
    ]
    check = {
        "expr": 'count by (namespace) (ALERTS{alertname="ToolboxToolsUnused", alertstate="firing"})',
        "eval_time": "9d",
        "exp_samples": [{"labels": f'{{namespace="{name}"}}', "value": 1} for name in ("never", "long_ago")],
    }
    tests = [{"interval": "1d", "input_series": series, "promql_expr_test": [check]}]
    plan = {"rule_files": ["alerts.yaml"], "evaluation_interval": "1d", "tests": tests}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(plan))
    command = [program("promtool"), "test", "rules", "tests.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_monitors_select_the_operator_and_the_watched_namespaces(objects):
    operator, servers = (objects["ServiceMonitor", name] for name in ("release", "release-servers"))
    service = objects["Service", "release-metrics"]
    pod_labels = objects["Deployment", "release"]["spec"]["template"]["metadata"]["labels"]
    assert operator["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod_labels.items()
    assert servers["spec"]["namespaceSelector"] == {"matchNames": ["travel"]}
    assert servers["metadata"]["labels"]["release"] == "stack"
