"""The flags of `--probe`."""

from typing import Any

import click

from rollsure.cli.flags import Duration, grouped
from rollsure.operations.probe.settings import Probe


def _probe(url: str | None, headers: tuple[str, ...], insecure: bool, **given: Any) -> Probe | None:
    chosen = {name: value for name, value in given.items() if value is not None}
    if "probe_timeout" in chosen:
        chosen["timeout"] = chosen.pop("probe_timeout")
    if url is None:
        if chosen or headers or insecure:
            raise click.UsageError("The probe's flags need --probe URL.")
        return None
    pairs = [header.partition(":") for header in headers]
    named = {name if colon else "": value.strip() for name, colon, value in pairs}
    return Probe(url, headers=named, verifies_tls=not insecure, **chosen)


probe = grouped(
    "probe",
    _probe,
    {
        "url": click.option(
            "--probe", "url", metavar="URL", help="Count the requests that fail during the rollout."
        ),
        "rate": click.option("--probe-rate", "rate", type=float, help="A second. Default: 50."),
        "max_failed": click.option(
            "--max-failed", metavar="N|N%", help="More fails the gate. Default: 0."
        ),
        "probe_timeout": click.option(
            "--probe-timeout", type=Duration(), help="A slower reply is a failure. Default: 5s."
        ),
        "headers": click.option(
            "--probe-header", "headers", metavar="'NAME: VALUE'", multiple=True, help="Repeatable."
        ),
        "insecure": click.option(
            "--probe-insecure", "insecure", is_flag=True, help="Do not verify its certificate."
        ),
    },
)
