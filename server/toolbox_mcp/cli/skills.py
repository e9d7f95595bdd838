"""`toolbox-mcp skills-generate`."""

import os
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.cli import options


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
    from toolbox_mcp.skills.choice import SkillSelection, configured_skills, served_skills
    from toolbox_mcp.skills.configured import Configuration
    from toolbox_mcp.skills.served import toolset_url
    from toolbox_mcp.skills.skill import Local, SkillError, skill_files, write_skill

    given = options.given_flags()
    files = options.config_files(given, use_default=not given["url"])
    npx = ("npx", "--yes", f"@toolbox-sdk/server@{given['toolbox_version']}")
    command = npx if given["invocation_mode"] == "npx" else ("toolbox-mcp",)
    try:
        url = given["url"] and toolset_url(given["url"], "")
        choice = SkillSelection(given["name"], given["description"], given["toolset"], url, command)
        if files == ConfigFiles():
            skills = served_skills(choice, os.environ)
        else:
            skills = configured_skills(choice, Configuration(files, os.environ))
        if not skills:
            raise SkillError("there is no tool that a script could call")
        for skill in skills:
            folder = given["output_dir"] / skill.name
            write_skill(folder, skill_files(skill, given["license_header"], given["additional_notes"]))
            needed = skill.runs_on.variables if isinstance(skill.runs_on, Local) else ()
            click.echo(f"Wrote {folder}" + (f"; its scripts need {', '.join(needed)} set" if needed else ""))
    except OSError as error:
        raise click.ClickException(str(error)) from None
