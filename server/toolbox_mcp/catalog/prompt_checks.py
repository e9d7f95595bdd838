"""Checks a prompt."""

from toolbox_mcp.access import Target
from toolbox_mcp.catalog import type_lookup
from toolbox_mcp.catalog.checking import parse, type_name
from toolbox_mcp.catalog.declarations import check_declarations
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.catalog.entries import PromptEntry
from toolbox_mcp.catalog.limits import limits_in_force
from toolbox_mcp.catalog.signature import Signature
from toolbox_mcp.catalog.surroundings import Surroundings
from toolbox_mcp.plugin import BuildContext


def check_prompt(document: Document, around: Surroundings) -> PromptEntry | None:
    toolsets = around.toolsets_of("prompts", document.name)
    limits = limits_in_force(around.settings.limits)

    def build(context: BuildContext) -> PromptEntry:
        kind = type_lookup.prompt_type(type_name(document.body, "custom"))
        config = parse(kind.config, document.body)
        prompt = kind.build(config, context)
        check_declarations(document.body, prompt.arguments, context)
        target = Target(
            kind="prompt", name=config.name, toolsets=toolsets, labels=config.labels, read_only=True
        )
        return PromptEntry(config.name, config, prompt, Signature(prompt.arguments), limits, target)

    return around.checker.check(document, build, None, toolsets, limits)
