"""One catalog's identity, policy and rate checks, behind the few calls that the pipeline makes."""

import asyncio
import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from time import monotonic
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr
from pydantic.alias_generators import to_camel

from toolbox_mcp.access import rates
from toolbox_mcp.access.config import (
    AUTH_SERVICE_TYPES,
    AccessPolicyConfig,
    AuthServiceConfig,
    RateLimitConfig,
    SharedStateConfig,
)
from toolbox_mcp.access.confirmations import Confirmations
from toolbox_mcp.access.described import CALLER_HEADER
from toolbox_mcp.access.errors import AccessDenied
from toolbox_mcp.access.identity import Caller, Target
from toolbox_mcp.access.policies import (
    Decision,
    Match,
    Rule,
    Rulebook,
    limit_in_force,
    rules_of,
    stand_in_rules,
)
from toolbox_mcp.access.tokens import TokenReader

if TYPE_CHECKING:
    from toolbox_mcp.access.services import AuthService
    from toolbox_mcp.access.shared import SharedState

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.002
_MOST_REMEMBERED_LISTS = 64


class Guard:
    """`broken` holds the kind, name and raw body of each invalid auth service, policy or settings document.

    Building does no I/O. Keys, verified tokens, rate counts and the shared store's connections carry over
    from `previous` where the definition is unchanged, and used confirmations always do.
    """

    def __init__(
        self,
        auth_services: Iterable[AuthServiceConfig] = (),
        policies: Iterable[AccessPolicyConfig] = (),
        broken: Iterable[tuple[str, str, Any]] = (),
        mode: str = "Open",
        rate_limits: Sequence[RateLimitConfig] = (),
        public_url: str | None = None,
        shared_state: SharedStateConfig | None = None,
        state_key: SecretStr | None = None,
        previous: "Guard | None" = None,
        preview: bool = False,
    ) -> None:
        configs = sorted(auth_services, key=lambda config: config.name)
        self._services: list[AuthService] = [
            _open(config, previous._services if previous else ()) for config in configs
        ]
        self._limits: list[rates.RateLimit] = rates.carry_over(
            [limit_in_force(each, configs) for each in rate_limits], previous._limits if previous else ()
        )
        self.store: SharedState | None = (
            _open_store(shared_state, state_key, previous.store if previous else None)
            if shared_state
            else None
        )
        self.confirmations: Confirmations = Confirmations(
            self.store, previous.confirmations if previous else None
        )
        self._takes_descriptions = preview and bool(configs)
        self._shut_by: str | None = None
        rules: list[Rule] = []
        dry_rules: list[Rule] = []
        broken_services = []
        for kind, name, body in broken:
            if kind == "accessPolicy":
                rules += stand_in_rules(name, body)
            elif kind == "authService" and not _may_guard_every_request(body):
                broken_services.append(name)
            else:
                self._shut_by = f"{kind}/{name} (invalid)"
        for policy in sorted(policies, key=lambda policy: policy.name):
            (dry_rules if policy.dry_run else rules).extend(rules_of(policy, configs))
        self._tokens = TokenReader(self._services, broken_services, public_url)
        self._rulebook = Rulebook(rules, closed=mode != "Open")
        self._dry_run = Rulebook(rules + dry_rules, closed=mode != "Open") if dry_rules else None
        self._turn = asyncio.Lock()
        self._judged: dict[tuple[str, int], tuple[Sequence[Target], list[bool]]] = {}
        self.reads_headers = bool(self._services or broken_services) or self._shut_by is not None
        """When false, `identify` finds every caller anonymous."""
        self.varies_by_caller = bool(rules) or self._rulebook.closed or self._shut_by is not None
        """Lists must be filtered with `visible`, and kept out of shared caches."""
        self._has_rules = self.varies_by_caller or self._dry_run is not None

    async def identify(self, headers: Mapping[str, str], route: str = "") -> Caller:
        """Verify a request's tokens. Header names are in lower case. Raises AccessDenied."""
        self._check_not_shut()
        if self._takes_descriptions and CALLER_HEADER in headers:
            return self._tokens.described(headers, route)
        return await self._tokens.identify(headers, route)

    def without_rate_limits(self) -> "Guard":
        unlimited = copy.copy(self)
        unlimited._limits = []
        return unlimited

    def is_open(self, target: Target) -> bool:
        """No token, policy or rate limit bears on it, so the three checks below would let anyone pass."""
        return not (self._has_rules or self._limits or target.auth_required or target.scopes_required)

    def admit(self, caller: Caller, target: Target) -> None:
        """Refuse a call that no arguments could make acceptable, before any error describes them."""
        self._check_tokens(caller, target)
        decision = self._rulebook.decide(caller, target, None)
        if not decision.allowed:
            self._compare_with_dry_run(decision, caller, target, None)
            raise self._denial(decision, caller, target)

    def authorize(self, caller: Caller, target: Target, arguments: Mapping[str, Any]) -> str:
        """The rule that allows the call. Raises AccessDenied."""
        self._check_tokens(caller, target)
        decision = self._rulebook.decide(caller, target, arguments)
        self._compare_with_dry_run(decision, caller, target, arguments)
        if not decision.allowed:
            raise self._denial(decision, caller, target)
        return decision.rule

    async def throttle(self, caller: Caller, target: Target) -> None:
        """Count a call. Raises AccessDenied."""
        if self._limits:
            await rates.spend(self._limits, caller, target, self.store)

    def visible(self, caller: Caller, target: Target) -> bool:
        """Whether policy could allow some call. Tokens do not count: a list says which a tool needs."""
        return self._shut_by is None and self._rulebook.decide(caller, target, None).allowed

    def hidden_by(self, caller: Caller, target: Target) -> str | None:
        """The rule for which it is not `visible`. Only a preview's author may be told."""
        decision = self._rulebook.decide(caller, target, None)
        return self._shut_by or (None if decision.allowed else decision.rule)

    async def visible_among(self, caller: Caller, targets: Sequence[Target]) -> Sequence[bool]:
        """`visible` for each. The answer is remembered for the latest callers."""
        if self._shut_by or not self.varies_by_caller:
            return [not self._shut_by] * len(targets)
        # No rule reads the clock, so the same tokens get the same answers.
        key = repr(caller.identities), len(targets)
        judged, answers = self._judged.pop(key, ((), []))
        if judged != targets:
            answers = await self._judge_in_turns(caller, targets)
        self._judged[key] = targets, answers
        if len(self._judged) > _MOST_REMEMBERED_LISTS:
            del self._judged[next(iter(self._judged))]
        return answers

    async def _judge_in_turns(self, caller: Caller, targets: Sequence[Target]) -> list[bool]:
        """Lists take short turns, one at a time, so that calls go on between them."""
        answers: list[bool] = []
        known: dict[int, Match] = {}
        while len(answers) < len(targets):
            async with self._turn:
                until = monotonic() + _TURN_SECONDS
                while len(answers) < len(targets):
                    answers.append(self._rulebook.decide(caller, targets[len(answers)], None, known).allowed)
                    if monotonic() > until:
                        await asyncio.sleep(0)
                        break
        return answers

    async def resource_metadata(self, route: str = "") -> dict[str, Any] | None:
        return await self._tokens.metadata(route)

    def needs_token(self, caller: Caller, rule: str) -> AccessDenied:
        message = "unauthorized: this tool must tell callers apart, so it needs a token"
        return self._unauthorized(caller, message, rule)

    def _unauthorized(self, caller: Caller, message: str, rule: str) -> AccessDenied:
        return AccessDenied(401, message, rule, self._tokens.resource.challenge(caller.route))

    def _check_not_shut(self) -> None:
        if self._shut_by:
            message = (
                "the server's access settings are invalid, so it refuses every request; its log says why"
            )
            raise AccessDenied(503, message, self._shut_by)

    def _check_tokens(self, caller: Caller, target: Target) -> None:
        self._check_not_shut()
        required = target.auth_required
        if required:
            missing = [name for name in required if name not in caller.claims_by_service]
            if missing and (target.auth_mode != "any" or len(missing) == len(required)):
                services = (" or " if target.auth_mode == "any" else " and ").join(missing)
                message = f"unauthorized: {target.kind} {target.name} needs a token from {services}"
                raise self._unauthorized(caller, message, "authRequired")
        if (scopes := target.scopes_required) and not any(
            identity.scopes.issuperset(scopes) and (not required or identity.service in required)
            for identity in caller.identities
        ):
            status, error = (403, "insufficient_scope") if caller.identities else (401, None)
            message = f"{target.kind} {target.name} needs a token with the scopes: {' '.join(scopes)}"
            raise AccessDenied(
                status,
                message,
                "scopesRequired",
                self._tokens.resource.challenge(caller.route, error, scopes),
            )

    def _denial(self, decision: Decision, caller: Caller, target: Target) -> AccessDenied:
        message = f"access policy does not allow this use of {target.kind} {target.name}"
        if self._services and not caller.identities:
            return self._unauthorized(caller, f"{message} without a token", decision.rule)
        if decision.missing:
            message += f" without {decision.missing}, which a deny rule asks about"
        return AccessDenied(403, message, decision.rule)

    def _compare_with_dry_run(
        self, decision: Decision, caller: Caller, target: Target, arguments: Mapping[str, Any] | None
    ) -> None:
        if (
            self._dry_run
            and (dry := self._dry_run.decide(caller, target, arguments)).allowed != decision.allowed
        ):
            verb = "allow" if dry.allowed else "refuse"
            log.warning(
                "Dry run: %s would %s %s %s for %r", dry.rule, verb, target.kind, target.name, caller.id
            )


def _open(config: AuthServiceConfig, previous: Sequence["AuthService"]) -> "AuthService":
    from toolbox_mcp.access.services import AuthService  # Loads the JOSE library.

    return next((service for service in previous if service.config == config), None) or AuthService(config)


def _open_store(
    config: SharedStateConfig, state_key: SecretStr | None, previous: "SharedState | None"
) -> "SharedState":
    from toolbox_mcp.access.shared import SharedState  # Loads the client library.

    scope = state_key.get_secret_value().encode() if state_key else b""
    is_same = previous and (previous.config, previous.scope) == (config, scope)
    return previous if previous and is_same else SharedState(config, scope)


def _may_guard_every_request(body: Any) -> bool:
    """Whether an invalid auth service has, or may have been meant to have, mcpEnabled."""
    model = AUTH_SERVICE_TYPES.get(str(body.get("type"))) if isinstance(body, Mapping) else None
    if model is None or not set(body) <= set(map(to_camel, model.model_fields)):
        return True
    return body.get("mcpEnabled", model.model_fields["mcp_enabled"].default) is not False
