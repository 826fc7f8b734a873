import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from rollsure.api import policy_file
from rollsure.api.policy_file import PolicyFile, Setting
from rollsure.cli import flags, printing
from rollsure.core import durations
from rollsure.operations.policy import READERS, TIMES, RolloutPolicy
from rollsure.operations.report import SCHEMA
from rollsure.output.tables import columns
from rollsure.output.text import plain


@click.command("policy")
@flags.policy_sources(
    *flags.GATE,
    *("rollback", "rollback_timeout", "lock_wait", "restart_on_config"),
    *("ignore_checks", "ci_limit"),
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
    rows = list(_in_force(settings))
    if output == "json":
        listed = [{"name": name, "value": value, "source": source} for name, value, source in rows]
        printing.write_json({"schema": SCHEMA, "file": file.name or None, "settings": listed})
        return 0
    table = [(name, _as_text(name, value), source) for name, value, source in rows]
    heading = plain(f"Policy file: {file.name or 'none found'}")
    printing.write(sys.stdout, [heading, "", *columns([("SETTING", "VALUE", "FROM"), *table])])
    return 0


def _in_force(settings: Sequence[Setting]) -> Iterator[tuple[str, Any, str]]:
    """A row for each field, or for each item of one that is a collection."""
    policy: RolloutPolicy = policy_file.combine(settings)
    for field in READERS:
        name, own = field.replace("_", "-"), [one for one in settings if one.name == field]
        if field == "patience":
            latest = {code: (one.value[code], one.source) for one in own for code in one.value}
            rows = [(f"{name}.{code}", *row) for code, row in latest.items()]
        elif field == "ignore_checks":
            sources = {check: one.source for one in own for check in sorted(one.value)}
            rows = [(name, check, source) for check, source in sources.items()]
        elif field == "kinds":
            rules = [(rule, one.source) for one in own for rule in one.value]
            rows = [(name, f"{rule.kind}.{rule.group}", source) for rule, source in rules]
        else:
            rows = [(name, getattr(policy, field), own[-1].source if own else "default")]
        yield from rows or [(name, None, "default")]


def _as_text(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if name.replace("-", "_") in TIMES or name.startswith("patience."):
        return durations.to_text(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
