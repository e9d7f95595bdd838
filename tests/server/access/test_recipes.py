"""Each recipe of docs/reference/providers.md, as printed, on tokens of the shape that its provider documents.

No provider is reached: requests for its addresses are answered here.
"""

import re
import time

import jwt
import pytest
import yaml

from tests.support.guarded import bearer
from tests.support.issuer import key_set, signing_key
from tests.support.programs import ROOT
from toolbox_mcp.access import AccessDenied, Guard, services
from toolbox_mcp.access.config import AUTH_SERVICE_TYPES

URL = "https://tools.example.com/mcp"
PAGE = (ROOT / "docs/reference/providers.md").read_text()
RECIPES = {
    name: yaml.safe_load(text) for name, text in re.findall(r"## (.*?)\n\n```yaml\n(.*?)```", PAGE, re.S)
}
GOOGLE_CLIENT = "CLIENT_ID.apps.googleusercontent.com"
ENTRA_V1 = {"iss": "https://sts.windows.net/TENANT_ID/", "ver": "1.0", "appid": "app", "appidacr": "0"}
ENTRA_V2 = {"aud": "API_CLIENT_ID", "ver": "2.0"}
STAFF = {"groups": ["staff"]}

# The issuer, the scopes that a client must ask for, tokens that pass, and tokens that must not.
PROVIDERS = {
    "Keycloak": (
        "https://login.example.com/realms/corp",
        ["tools"],
        [
            {
                "aud": [URL, "account"],
                "typ": "Bearer",
                "scope": "email tools",
                **STAFF,
            }
        ],
        [{"aud": "account", "typ": "Bearer", "scope": "email tools"}, {"aud": "app", "typ": "ID"}],
    ),
    "Entra ID": (
        "https://login.microsoftonline.com/TENANT_ID/v2.0",
        [f"{URL}/tools"],
        [
            ENTRA_V2 | STAFF | {"azp": "app", "azpacr": "0", "scp": "tools other"},
            *(ENTRA_V1 | STAFF | {"aud": audience, "scp": "tools"} for audience in (URL, "API_CLIENT_ID")),
        ],
        [
            ENTRA_V2 | {"nonce": "n"},
            ENTRA_V1 | {"iss": "https://sts.windows.net/OTHER_TENANT/", "aud": URL, "scp": "tools"},
        ],
    ),
    "Okta": (
        "https://corp.okta.com/oauth2/default",
        ["tools"],
        [
            {
                "ver": 1,
                "aud": "api://default",
                "cid": "app",
                "uid": "00u1",
                "scp": ["openid", "tools"],
                **STAFF,
            }
        ],
        [{"aud": "api://default", "scp": ["openid"]}, {"aud": "app", "at_hash": "h"}],
    ),
    "Auth0": (
        "https://corp.auth0.com/",
        ["tools"],
        [
            {"aud": [URL, "https://corp.auth0.com/userinfo"], "azp": "app", "scope": "openid tools"},
            {"aud": f"{URL}/travel", "azp": "app", "scope": "tools"},
        ],
        [{"aud": f"{URL}/payroll", "scope": "tools"}, {"aud": "app", "nonce": "n"}],
    ),
    "Cognito": (
        "https://cognito-idp.eu-west-1.amazonaws.com/POOL_ID",
        [f"{URL}/tools"],
        [
            {
                "client_id": "APP_CLIENT_ID",
                "aud": URL,
                "token_use": "access",
                "scope": f"{URL}/tools",
                "cognito:groups": ["staff"],
            }
        ],
        [
            {"client_id": "other", "token_use": "access", "scope": f"{URL}/tools"},
            {"aud": "APP_CLIENT_ID", "token_use": "id"},
        ],
    ),
    "Google": (
        "https://accounts.google.com",
        ["openid", "email"],
        [
            {"aud": GOOGLE_CLIENT, "at_hash": "h", "hd": "example.com"},
            {"iss": "accounts.google.com", "aud": GOOGLE_CLIENT},
        ],
        [{"aud": "other.apps.googleusercontent.com"}],
    ),
    "Dex": (
        "https://dex.example.com",
        ["openid", "email", "groups"],
        [{"aud": "toolbox", "at_hash": "h", "email_verified": True, **STAFF}],
        [{"aud": "other", "at_hash": "h"}],
    ),
}


@pytest.mark.parametrize("name", sorted(RECIPES.keys() | PROVIDERS.keys()))
async def test_the_recipe_accepts_its_providers_tokens_and_no_others(name, monkeypatch):
    recipe, (issuer, scopes, good, bad) = RECIPES[name], PROVIDERS[name]
    keys_url = services.GOOGLE_KEYS_URL if name == "Google" else f"{issuer}/keys"
    published = {
        f"{issuer.rstrip('/')}/.well-known/openid-configuration": {"issuer": issuer, "jwks_uri": keys_url},
        keys_url: key_set("first"),
    }

    async def fetch_json(_method, url, **_):
        return published[url]

    def identify(claims):
        usual = {"iss": issuer, "sub": "alice", "exp": time.time() + 600}
        token = jwt.encode(usual | claims, signing_key("first"), "RS256", {"kid": "first"})
        return guard.identify(bearer(token), "/mcp/travel")

    monkeypatch.setattr(services, "fetch_json", fetch_json)
    config = AUTH_SERVICE_TYPES[recipe["type"]].model_validate({"name": "corp", "mcpEnabled": True, **recipe})
    guard = Guard([config], public_url=URL)

    metadata = await guard.resource_metadata("/mcp/travel")
    assert (metadata["authorization_servers"], metadata["scopes_supported"]) == ([issuer], scopes)
    for claims in good:
        [identity] = (await identify(claims)).identities
        assert (identity.subject, identity.groups) == (
            "alice",
            {"staff"} if "staff" in str(claims) else None,
        )
    for claims in bad:
        with pytest.raises(AccessDenied) as refused:
            await identify(claims)
        assert refused.value.status in (401, 403)
