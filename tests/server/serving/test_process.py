import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.server import run_command
from tests.support.waiting import eventually

WAIT = {"kind": "tool", "name": "wait", "type": "wait", "description": "Waits.", "timeout": "10s"}


def test_sigterm_turns_unready_sends_clients_elsewhere_and_lets_a_call_finish(serve):
    server = serve([WAIT], "--drain-delay", "3")
    server.process.terminate()
    eventually(lambda: server.http.get(f"{server.admin_url}/readyz").status_code == 503)
    eventually(lambda: server.post("ping").headers.get("connection") == "close")
    with ThreadPoolExecutor() as pool:
        outlasting_the_delay = pool.submit(server.call, "wait", duration="3500ms")
        assert not outlasting_the_delay.result().get("isError")
    assert server.process.wait(30) == 0


def test_status_is_sent_only_when_it_changed(serve):
    server = serve([WAIT])
    url = f"{server.admin_url}/status"
    seen = {"If-None-Match": server.http.get(url).headers["ETag"]}
    assert server.http.get(url, headers=seen).status_code == 304
    server.rewrite([WAIT | {"description": "Rests."}])
    assert server.http.get(url, headers=seen).status_code == 200


def test_a_pod_waits_unready_until_its_catalog_and_credentials_match(serve, tmp_path):
    document = {"id": "Tool/wait", "digest": "d", "kind": "tool", "body": WAIT.copy()}
    del document["body"]["kind"]
    catalog = {"formatVersion": 1, "revision": "r", "credentialsRevision": "new", "documents": [document]}
    (tmp_path / "catalog.json").write_text(json.dumps(catalog))
    (tmp_path / "credentials.json").write_text('{"revision": "old", "values": {}}')
    server = serve(None, "--catalog-dir", tmp_path)
    assert server.http.get(f"{server.admin_url}/readyz").status_code == 503
    (tmp_path / "credentials.json").write_text('{"revision": "new", "values": {}}')
    eventually(lambda: server.http.get(f"{server.admin_url}/readyz").status_code == 200)
    assert server.status()["objects"]["Tool/wait"]["digest"] == "d"


def issue_certificate(folder):
    """Write a new self-signed pair, and return a client context that trusts only it."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=toolbox"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt"
    subprocess.run(f"{request} {files}".split(), cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "tls.crt")


def test_a_renewed_certificate_is_used_with_no_restart(serve, tmp_path):
    first = issue_certificate(tmp_path)
    server = serve([WAIT], "--tls-cert", "tls.crt", "--tls-key", "tls.key", folder=tmp_path)

    def is_trusted_by(context):
        try:
            return httpx.get(f"https://127.0.0.1:{server.port}/healthz", verify=context).is_success
        except httpx.ConnectError:
            return False

    assert is_trusted_by(first)
    second = issue_certificate(tmp_path)
    eventually(lambda: is_trusted_by(second))
    assert not is_trusted_by(first)


def test_a_taken_port_or_a_missing_file_ends_the_process_with_the_cause(serve):
    server = serve([MEMORY, sqlite_tool("one")])
    taken = run_command("toolbox-mcp", "--config", server.config, "--port", server.port)
    missing = run_command("toolbox-mcp", "--config", server.folder / "absent.yaml")
    assert (taken.returncode, missing.returncode) == (1, 1)
    assert f"cannot listen on 127.0.0.1:{server.port}" in taken.stderr
    assert "absent.yaml: cannot be read: No such file" in missing.stderr
