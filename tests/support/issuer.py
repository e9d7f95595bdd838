"""Stand-ins on loopback: a web service that answers as told, and a token issuer whose keys tests hold."""

import base64
import hashlib
import hmac
import json
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

AUDIENCE = "toolbox"


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    body: str

    @property
    def form(self):
        return dict(parse_qsl(self.body))

    @property
    def json(self):
        return json.loads(self.body)


class StandIn:
    """`routes` maps a path to a function of the request, which returns JSON, or a status and JSON."""

    def __init__(self, routes=(), host="127.0.0.1"):
        self.routes = dict(routes)
        self.seen = []
        self._server = ThreadingHTTPServer((host, 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://{host}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def use_tls(self, certificate, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return self

    def requests_to(self, path):
        return [request for request in self.seen if request.path == path]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Seen(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        self.server.stand_in.seen.append(request)
        answer = self.server.stand_in.routes.get(url.path, lambda _: (404, {}))(request)
        status, reply = answer if isinstance(answer, tuple) else (200, answer)
        self.send_response(status)
        self.send_header("Location", "/redirected")
        self.send_header("Content-Type", "application/json")
        with suppress(ConnectionError):  # The client may have stopped waiting.
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@cache
def signing_key(key_id):
    return rsa.generate_private_key(65537, 2048)


def key_set(*key_ids):
    to_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
    return {"keys": [{**to_jwk(signing_key(kid).public_key(), as_dict=True), "kid": kid} for kid in key_ids]}


class Issuer(StandIn):
    """Publishes the keys named in `key_ids`, and introspects the tokens in `opaque`."""

    def __init__(self, host="127.0.0.1"):
        super().__init__(host=host)
        self.key_ids = ["first"]
        self.opaque = {}
        self.routes = {
            "/.well-known/openid-configuration": lambda _: {
                "issuer": self.url,
                "jwks_uri": f"{self.url}/keys",
                "introspection_endpoint": f"{self.url}/introspect",
            },
            "/keys": lambda _: key_set(*self.key_ids),
            "/introspect": lambda request: self.opaque.get(request.form.get("token"), {"active": False}),
        }

    def service(self, name="corp", **fields):
        return {
            "name": name,
            "type": "generic",
            "audience": AUDIENCE,
            "authorizationServer": self.url,
            **fields,
        }

    def claims(self, **changes):
        """Alice's claims; a change to None leaves one out."""
        usual = {
            "iss": self.url,
            "aud": AUDIENCE,
            "sub": "alice",
            "exp": int(time.time()) + 3600,
            "scope": "read",
        }
        return {name: value for name, value in {**usual, **changes}.items() if value is not None}

    def token(self, key_id="first", **changes):
        return jwt.encode(self.claims(**changes), signing_key(key_id), "RS256", {"kid": key_id})

    def opaque_token(self, **changes):
        token = f"opaque-{len(self.opaque)}"
        self.opaque[token] = self.claims(**{"active": True, **changes})
        return token


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as running:
        yield running


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _unsigned(issuer, algorithm):
    parts = {"alg": algorithm, "typ": "JWT", "kid": "first"}, issuer.claims()
    return ".".join(_base64(json.dumps(part).encode()) for part in parts)


def _hmac_with_public_key(issuer):
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    secret = signing_key("first").public_key().public_bytes(*form)
    signed = _unsigned(issuer, "HS256")
    return f"{signed}.{_base64(hmac.digest(secret, signed.encode(), hashlib.sha256))}"


def _altered(issuer):
    return f"{issuer.token(sub='root').rpartition('.')[0]}.{issuer.token().rpartition('.')[2]}"


def _with_own_key(issuer):
    header = {"kid": "first", "jwk": key_set("forger")["keys"][0]}
    return jwt.encode(issuer.claims(), signing_key("forger"), "RS256", header)


BAD_TOKENS = {
    "expired": lambda issuer: issuer.token(exp=int(time.time()) - 60),
    "not yet valid": lambda issuer: issuer.token(nbf=int(time.time()) + 3000),
    "without expiry": lambda issuer: issuer.token(exp=None),
    "wrong issuer": lambda issuer: issuer.token(iss=f"{issuer.url}/other"),
    "prefix of the issuer": lambda issuer: issuer.token(iss=issuer.url[:-1]),
    "wrong audience": lambda issuer: issuer.token(aud=f"{AUDIENCE}-other"),
    "without audience": lambda issuer: issuer.token(aud=None),
    "alg none": lambda issuer: f"{_unsigned(issuer, 'none')}.",
    "HMAC with the public key": _hmac_with_public_key,
    "unknown key": lambda issuer: issuer.token("forger"),
    "own key under a known id": _with_own_key,
    "altered claims": _altered,
    "malformed": lambda _: "eyJ.not.json",
    "opaque and inactive": lambda issuer: issuer.opaque_token(active=False),
    "opaque and expired": lambda issuer: issuer.opaque_token(exp=int(time.time()) - 60),
    "opaque and not yet valid": lambda issuer: issuer.opaque_token(nbf=int(time.time()) + 3000),
    "opaque for another audience": lambda issuer: issuer.opaque_token(aud="other"),
    "opaque without audience": lambda issuer: issuer.opaque_token(aud=None),
    "opaque from another issuer": lambda issuer: issuer.opaque_token(iss="other"),
    "opaque refresh token": lambda issuer: issuer.opaque_token(token_type="refresh_token"),
}
