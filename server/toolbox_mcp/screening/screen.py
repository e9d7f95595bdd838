"""Runs the screening rules over each thing that goes into or comes out of a call."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, TypeVar

from toolbox_mcp.access import Caller, Target
from toolbox_mcp.access.errors import Unavailable
from toolbox_mcp.plugin import Content, Result, ToolError
from toolbox_mcp.screening.config import ScreeningRule
from toolbox_mcp.screening.patterns import REDACTED, Finder
from toolbox_mcp.screening.rewriting import (
    ARGUMENTS,
    BLOCKS,
    CONTENT,
    MASKED,
    ROWS,
    TEXT,
    Blocks,
    Form,
    Rewriter,
)
from toolbox_mcp.screening.scanners import ModelArmor, Stage, Webhook
from toolbox_mcp.secrets import texts_in

log = logging.getLogger(__name__)

T = TypeVar("T")

# More text than this is screened on a thread, so that other calls go on meanwhile.
_INLINE_BYTES = 32 * 1024
# More would add memory and no speed, and each competes with the event loop for the interpreter.
_THREADS = ThreadPoolExecutor(2, "screening")


class Blocked(ToolError):
    """A screening rule stopped the call. The message never says what was found."""

    def __init__(self, rule: str, stage: Stage, reason: str) -> None:
        outcome = (
            "the call was not made" if stage == "arguments" else "the call ran, but its result is withheld"
        )
        super().__init__(f"{outcome}: screening rule {rule} {reason}")
        self.rule = f"screening/{rule}"


class _Rule:
    def __init__(self, config: ScreeningRule, position: int) -> None:
        self._config = config
        self.name = config.name or str(position)
        self.columns = frozenset(column.casefold() for column in config.mask_columns)
        self._finder = Finder(config.detect, config.patterns)
        self.markers = [MASKED] if self.columns else []
        """What it may put in a value's place."""
        if (config.detect or config.patterns) and config.action == "redact":
            self.markers.append(REDACTED)
        self._scanners: list[Webhook | ModelArmor] = []
        if config.webhook:
            self._scanners.append(Webhook(config.webhook))
        if config.model_armor:
            self._scanners.append(ModelArmor(config.model_armor))

    def covers(self, stage: Stage, target: Target, caller: Caller) -> bool:
        config = self._config
        return (
            stage in config.apply_to
            and target.is_among(config.targets)
            and not caller.claims_matching(config.exempt)
        )

    def rewrite(self, stage: Stage, value: T, form: Form[T], stop: Event | None = None) -> T:
        rewriter = Rewriter(self.columns if stage == "results" else frozenset(), self._finder, stop)
        try:
            value = form.rewrite(rewriter, value)
        except (RecursionError, ValueError):
            raise Blocked(
                self.name, stage, "cannot read content that is malformed or so deeply nested"
            ) from None
        if rewriter.matched and self._config.action == "block":
            raise Blocked(self.name, stage, "found content that it blocks")
        return value

    async def rewrite_on_thread(self, stage: Stage, value: T, form: Form[T]) -> T:
        stop = Event()
        try:
            return await asyncio.wrap_future(_THREADS.submit(self.rewrite, stage, value, form, stop))
        finally:
            stop.set()

    async def scan(self, stage: Stage, target: Target, caller: Caller, text: Callable[[], str]) -> None:
        for scanner in self._scanners:
            try:
                async with asyncio.timeout(scanner.config.timeout):
                    allowed = await scanner.allows(stage, target, caller, text())
            except (Unavailable, TimeoutError) as error:
                log.warning("Screening rule %s got no verdict: %s", self.name, str(error) or "it timed out")
                if scanner.config.fail_open:
                    continue
                raise Blocked(self.name, stage, "got no verdict from its scanner") from None
            if not allowed:
                raise Blocked(self.name, stage, "found content that it blocks")


class Screen:
    """Each method returns what may go on, or raises Blocked. False when there are no rules."""

    def __init__(self, rules: Sequence[ScreeningRule] = ()) -> None:
        self._rules = [_Rule(rule, position) for position, rule in enumerate(rules)]

    def __bool__(self) -> bool:
        return bool(self._rules)

    async def arguments(
        self, target: Target, caller: Caller, arguments: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Never pass secure arguments: a scanner would receive them."""
        if not arguments:
            return arguments
        return await self._run("arguments", target, caller, arguments, ARGUMENTS)

    def refusal_to_store(self, arguments: Mapping[str, Any]) -> Blocked | None:
        """For screened arguments that would put a marker where a real value belongs."""
        markers = {marker: rule.name for rule in self._rules for marker in rule.markers}
        for name, value in arguments.items() if markers else ():
            for text in texts_in(value):
                if marker := next((each for each in markers if each in text), None):
                    reason = f"puts {marker} in place of real values, and a write of {name} would store that"
                    return Blocked(markers[marker], "arguments", reason)
        return None

    def masked_columns(self, target: Target, caller: Caller) -> frozenset[str]:
        rules = (rule for rule in self._rules if rule.columns and rule.covers("results", target, caller))
        return frozenset(column for rule in rules for column in rule.columns)

    async def result(self, target: Target, caller: Caller, result: Result) -> Result:
        if isinstance(result, Content):
            return await self._run("results", target, caller, result, CONTENT)
        return await self._run("results", target, caller, result, ROWS)

    async def messages(self, target: Target, caller: Caller, messages: Blocks) -> Blocks:
        return await self._run("results", target, caller, messages, BLOCKS)

    async def error(self, target: Target, caller: Caller, message: str) -> str:
        """A database quotes data in its errors, so they are results too."""
        return await self._run("results", target, caller, message, TEXT)

    async def text(self, target: Target, caller: Caller, body: str | bytes) -> str | bytes:
        """A resource's content. Binary content cannot be screened."""
        return await self._run("results", target, caller, body, TEXT) if isinstance(body, str) else body

    async def _run(self, stage: Stage, target: Target, caller: Caller, value: T, form: Form[T]) -> T:
        rules = [rule for rule in self._rules if rule.covers(stage, target, caller)]
        large = bool(rules) and form.size(value) > _INLINE_BYTES
        for rule in rules:
            if large:
                value = await rule.rewrite_on_thread(stage, value, form)
            else:
                value = rule.rewrite(stage, value, form)
            await rule.scan(stage, target, caller, partial(form.as_text, value))
        return value
