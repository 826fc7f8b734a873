"""`policy`: shows the settings in force."""

import sys

import click

from rollsure.api import policy_file
from rollsure.api.policy_file import PolicyFile, Setting
from rollsure.cli import flags, policy_flags, printing
from rollsure.core import durations
from rollsure.output.text import columns, plain


@click.command("policy")
@policy_flags.policy_sources(
    *policy_flags.DEPLOY, *policy_flags.VERIFY, *policy_flags.WAVES, "probe", "probe_expect"
)
@flags.output()
def policy_command(sources: tuple[PolicyFile, list[Setting]], output: str) -> int:
    """Show the settings in force, and where each came from.

    They come from rollsure.toml, or [tool.rollsure] in pyproject.toml, here or in a folder above.
    Flags beat the file, and an object's annotation beats both.

    \b
    Examples:
      rollsure policy
      rollsure policy --policy prod.toml --timeout 2m -o json
    """
    file, settings = sources
    if output == "json":
        printing.write_json(policy_file.to_json(file, settings))
        return 0
    rows = policy_file.in_force(settings)
    table = [(name, _as_text(value), source) for name, value, source in rows]
    heading = plain(f"Policy file: {file.name or 'none found'}")
    printing.write(sys.stdout, [heading, "", *columns([("SETTING", "VALUE", "FROM"), *table])])
    return 0


def _as_text(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):  # Only a duration is kept as a float.
        return durations.to_text(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
