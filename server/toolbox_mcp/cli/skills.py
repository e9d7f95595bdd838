"""`toolbox-mcp skills-generate`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.cli import options
from toolbox_mcp.skills import served
from toolbox_mcp.skills.configured import Configuration
from toolbox_mcp.skills.skill import (
    Local,
    Skill,
    SkillError,
    SkillScript,
    skill_files,
    skill_name,
    write_skill,
)


@click.command("skills-generate")
@options.config_flags
@click.option("--name", default="", help="The skill's name. [default: the toolset's]")
@click.option("--description", default="", help="When to use the skill, if its group does not say.")
@click.option(
    "--toolset", "--group", default="", help="Make one skill of this toolset. [default: one of each]"
)
@click.option("--url", default="", help="Make scripts that call this served toolset. Needs no configuration.")
@click.option("--output-dir", type=Path, default="skills", show_default=True, metavar="DIR")
@click.option(
    "--invocation-mode",
    type=click.Choice(["binary", "npx"]),
    default="binary",
    show_default=True,
    help="Run toolbox-mcp from the PATH, or Google's Toolbox through npx.",
)
@click.option("--toolbox-version", default="1.15.0", show_default=True, help="The version that npx runs.")
@click.option("--license-header", default="", help="Text for the top of each script.")
@click.option("--additional-notes", default="", help="Text for the end of SKILL.md's usage section.")
def skills_generate(**_: Any) -> None:
    """Write Agent Skills whose scripts call tools. They hold no credential."""
    given = options.given_flags()
    files = options.config_files(given, use_default=not given["url"])
    given["url"] = given["url"] and served.toolset_url(given["url"], "")
    try:
        if files == ConfigFiles():
            skills = _served_skills(given)
        else:
            skills = _configured_skills(given, Configuration(files, os.environ))
        if not skills:
            raise SkillError("there is no tool that a script could call")
        for skill in skills:
            folder = given["output_dir"] / skill.name
            write_skill(folder, skill_files(skill, given["license_header"], given["additional_notes"]))
            needed = skill.runs_on.variables if isinstance(skill.runs_on, Local) else ()
            click.echo(f"Wrote {folder}" + (f"; its scripts need {', '.join(needed)} set" if needed else ""))
    except OSError as error:
        raise click.ClickException(str(error)) from None


def _configured_skills(given: Mapping[str, Any], configuration: Configuration) -> list[Skill]:
    """As in Toolbox: the chosen toolset, or else one skill for each, or else one for all the tools."""
    url = given["url"]
    chosen = given["toolset"] or served.name_in(url)
    if chosen or not configuration.toolsets:
        names = {chosen: skill_name(given["name"] or chosen)}
    else:
        names = {toolset: skill_name(given["name"], toolset) for toolset in configuration.toolsets}
    if len(set(names.values())) < len(names):
        raise SkillError("two toolsets' names differ only in case or punctuation; give --toolset and --name")
    npx = ("npx", "--yes", f"@toolbox-sdk/server@{given['toolbox_version']}")
    command = npx if given["invocation_mode"] == "npx" else ("toolbox-mcp",)
    skills = []
    for toolset, name in names.items():
        if scripts := configuration.scripts(toolset, served=bool(url)):
            description = configuration.description(toolset).strip() or _description(given, scripts)
            runs_on = served.toolset_url(url, toolset) if url else configuration.local(scripts, command)
            skills.append(Skill(name, description, scripts, runs_on))
    return skills


def _served_skills(given: Mapping[str, Any]) -> list[Skill]:
    url = served.toolset_url(given["url"], given["toolset"])
    name = skill_name(given["name"] or served.name_in(url))
    scripts = served.served_scripts(url, os.environ)
    return [Skill(name, _description(given, scripts), scripts, url)] if scripts else []


def _description(given: Mapping[str, Any], scripts: Sequence[SkillScript]) -> str:
    written: str = given["description"].strip()
    return written or f"Use these tools: {', '.join(script.tool for script in scripts)}."
