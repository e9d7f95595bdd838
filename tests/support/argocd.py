"""Argo CD's real controller and repository server, as processes beside the cluster, and a Git server."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

import yaml

from tests.support.cluster import kubectl, new_namespace, run
from tests.support.ports import free_port, is_listening
from tests.support.programs import ROOT, program
from tests.support.stores import VALKEY_PASSWORD, valkey_server
from tests.support.waiting import eventually

HOST = "127.0.0.1"
EXAMPLE = ROOT / "examples/gitops"


class Repository:
    """A folder that `git daemon` serves."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"git://{HOST}:{self.port}/{folder.name}"
        self.git("init", "--initial-branch=main", ".")

    def git(self, *arguments):
        return run(
            "git", "-C", self.folder, "-c", "user.name=Test", "-c", "user.email=test@invalid", *arguments
        )

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=Change the tools")
        return self.git("rev-parse", "HEAD").strip()


def _crd(kind):
    """Only what the controller needs: the kind exists, and takes any field."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.argoproj.io"},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _settings():
    """The example's health check, and a project that allows everything."""
    own = {"labels": {"app.kubernetes.io/part-of": "argocd"}}
    health = yaml.safe_load((EXAMPLE / "argocd/health.yaml").read_text())
    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    return (
        health | {"metadata": {"name": "argocd-cm", **own}},
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "argocd-secret", **own},
            "stringData": {"server.secretkey": "for a test"},
        },
        {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "AppProject",
            "metadata": {"name": "default"},
            "spec": anything,
        },
    )


@contextmanager
def _running(command, port, log, **environment):
    def is_up():
        assert process.poll() is None, log.read_text()
        return is_listening(HOST, port)

    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment) as process,
    ):
        try:
            eventually(is_up, timeout=60)
            yield
        finally:
            process.terminate()


@contextmanager
def argo_cd(repository, folder):
    """Yields Argo CD's namespace. Its logs go into the folder."""
    crds = [_crd("Application"), _crd("AppProject")]
    names = [f"crd/{each['metadata']['name']}" for each in crds]
    with ExitStack() as stack:
        stack.callback(kubectl, "delete", *names, "--ignore-not-found")
        namespace = stack.enter_context(new_namespace("argocd"))
        namespace.apply(*crds)
        kubectl("wait", "--for=condition=Established", *names)
        namespace.apply(*_settings())
        valkey = stack.enter_context(valkey_server())

        def start(name, port, *flags):
            settings = {
                "ARGOCD_BINARY_NAME": f"argocd-{name}",
                "ARGOCD_ASK_PASS_SOCK": str(folder / "ask"),
                "ARGOCD_FAKE_IN_CLUSTER": "true",
                "ARGOCD_GPG_ENABLED": "false",
                "PATH": f"{os.path.dirname(program('kustomize'))}{os.pathsep}{os.environ['PATH']}",
                "REDIS_PASSWORD": VALKEY_PASSWORD,
                "TMPDIR": str(folder),
            }
            command = [program("argocd"), f"--redis={valkey}", *flags]
            stack.enter_context(_running(command, port, folder / f"{name}.log", **settings))

        daemon = ["git", "daemon", "--export-all", f"--listen={HOST}", f"--port={repository.port}"]
        daemon.append(f"--base-path={repository.folder.parent}")
        stack.enter_context(_running(daemon, repository.port, folder / "git.log"))
        port, metrics = free_port(), free_port()
        local = f"--address={HOST}", f"--metrics-address={HOST}", f"--metrics-port={free_port()}"
        start("repo-server", port, f"--port={port}", *local)
        flags = f"--repo-server={HOST}:{port}", f"--metrics-port={metrics}", f"--namespace={namespace.name}"
        start("application-controller", metrics, *flags)
        yield namespace
