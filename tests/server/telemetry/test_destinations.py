import os
from unittest import mock

import pytest
from pydantic import ValidationError

from toolbox_mcp.telemetry.config import OtlpConfig
from toolbox_mcp.telemetry.exporter import destinations
from toolbox_mcp.telemetry.sdk import describe_process


def environment(**variables):
    return mock.patch.dict(os.environ, {f"OTEL_{name}": each for name, each in variables.items()}, clear=True)


def urls(otlp=None, **variables):
    with environment(**variables):
        return {
            signal: to.url for signal, to in destinations(otlp and OtlpConfig.model_validate(otlp)).items()
        }


def test_nothing_is_exported_unless_an_endpoint_is_named():
    assert urls() == {}


@pytest.mark.parametrize(
    ("endpoint", "variables", "url"),
    [
        ("http://collector:4318", {}, "http://collector:4318/v1/traces"),
        ("https://example.com/otlp/", {}, "https://example.com/otlp/v1/traces"),
        ("http://collector:4318/v1/traces", {}, "http://collector:4318/v1/traces"),
        ("collector:4318", {}, "https://collector:4318/v1/traces"),
        ("[::1]:4318", {"EXPORTER_OTLP_INSECURE": "true"}, "http://[::1]:4318/v1/traces"),
        ("https://collector", {"EXPORTER_OTLP_INSECURE": "true"}, "https://collector/v1/traces"),
        ("http://collector:4317", {"EXPORTER_OTLP_PROTOCOL": "grpc"}, "http://collector:4317"),
        ("http://chosen", {"EXPORTER_OTLP_TRACES_ENDPOINT": "http://other"}, "http://chosen/v1/traces"),
    ],
)
def test_an_endpoint_is_a_url_or_a_host_and_port(endpoint, variables, url):
    assert urls({"endpoint": endpoint}, **variables)["traces"] == url


def test_a_signals_own_variable_beats_the_shared_one_and_is_used_as_it_is():
    found = urls(
        EXPORTER_OTLP_ENDPOINT="http://shared:4318",
        EXPORTER_OTLP_LOGS_ENDPOINT="http://logs/ingest",
        METRICS_EXPORTER="none",
    )
    assert found == {"traces": "http://shared:4318/v1/traces", "logs": "http://logs/ingest"}


def test_signals_can_be_chosen_or_all_disabled():
    otlp = {"endpoint": "http://collector", "signals": ["traces"]}
    assert list(urls(otlp)) == ["traces"]
    assert urls(otlp, SDK_DISABLED="TRUE") == {}


def test_a_bad_endpoint_variable_is_named_and_its_password_is_not(caplog):
    assert urls(EXPORTER_OTLP_ENDPOINT="http://ana:hunter2@collector") == {}
    assert "OTEL_EXPORTER_OTLP_ENDPOINT cannot hold a login" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    "fields",
    [
        {"endpoint": ""},
        {"endpoint": "ftp://collector"},
        {"endpoint": "collector:port"},
        {"endpoint": "http://a b"},
        {"endpoint": "http://user:hunter2@collector"},
        {"endpoint": "http://collector?key=hunter2"},
        {"endpoint": "http://collector", "headers": {"x-key": "hunter2\r\nhost: other"}},
        {"endpoint": "http://collector", "headers": {"x key": "hunter2"}},
        {"endpoint": "http://collector", "ca": "/etc/ca.crt"},
    ],
)
def test_an_unusable_collector_is_refused_without_showing_a_secret(fields):
    with pytest.raises(ValidationError) as refusal:
        OtlpConfig.model_validate(fields)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "own_variable", "name"),
    [
        ("toolbox", "", "bill ing"),
        ("toolbox-operator", "", "bill ing"),
        ("flag", "", "flag"),
        ("flag", "own", "own"),
    ],
)
def test_the_resources_service_name_outranks_only_the_programs_own(given, own_variable, name):
    with environment(RESOURCE_ATTRIBUTES="a=b, service.name=bill%20ing", SERVICE_NAME=own_variable):
        assert describe_process(given).attributes["service.name"] == name
