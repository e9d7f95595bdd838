"""A real OpenID provider, oidc-provider-mock, in a process of its own.

Its access tokens are opaque, so this adds an introspection endpoint over its own token store. Its metadata is
also made to offer PKCE, which it ignores, because MCP clients refuse a provider that does not.
"""

import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx

CLIENT_ID = "toolbox-client"
REDIRECT_URI = "http://127.0.0.1:1/callback"


class Provider:
    def __init__(self, url):
        self.url = url

    def add_user(self, subject, **claims):
        httpx.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()

    def sign_in(self, authorization_url, subject):
        """What a person does in the browser. Returns the query of the redirect."""
        redirect = httpx.post(authorization_url, data={"sub": subject}, timeout=30)
        return dict(parse_qsl(urlsplit(redirect.headers["location"]).query))

    def id_token(self, subject):
        client = {"client_id": CLIENT_ID, "redirect_uri": REDIRECT_URI}
        query = {**client, "response_type": "code", "scope": "openid email"}
        code = self.sign_in(httpx.URL(f"{self.url}/oauth2/authorize", params=query), subject)["code"]
        grant = {**client, "client_secret": "any", "grant_type": "authorization_code", "code": code}
        return httpx.post(f"{self.url}/oauth2/token", data=grant, timeout=30).json()["id_token"]


@contextmanager
def running():
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Provider(f"http://127.0.0.1:{int(process.stdout.readline())}")
        finally:
            process.kill()


def _serve():
    import os

    import flask
    import oidc_provider_mock
    from werkzeug.serving import make_server

    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"
    app = oidc_provider_mock.app()
    audiences = {}

    @app.after_request
    def amend(response):
        if flask.request.path == "/.well-known/openid-configuration":
            introspection = flask.url_for("introspect", _external=True)
            added = {"introspection_endpoint": introspection, "code_challenge_methods_supported": ["S256"]}
            return flask.jsonify(response.json | added)
        if flask.request.path == "/oauth2/token" and response.status_code == 200:
            audiences[response.json["access_token"]] = flask.request.form.get("resource")
        return response

    @app.post("/introspect")
    def introspect():
        token = flask.g.oidc_provider_mock_storage.get_access_token(flask.request.form["token"])
        if token is None:
            return {"active": False}
        facts = {"active": True, "sub": token.user_id, "scope": token.scope, "aud": audiences[token.token]}
        return {**token.get_user().claims, **facts}

    server = make_server("127.0.0.1", 0, app, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve()
