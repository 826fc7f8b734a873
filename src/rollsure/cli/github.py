"""In GitHub Actions, annotates the manifests and adds to the step summary."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rollsure.cli import printing

if TYPE_CHECKING:
    from rollsure import Finding, Report


def annotate(report: Report, command: str) -> None:
    if _is_in_github():
        from rollsure.output import github, markdown

        _publish(github.of_report(report, _locate), lambda: markdown.of_report(report, command))


def annotate_findings(findings: Sequence[Finding]) -> None:
    if _is_in_github():
        from rollsure.output import github, markdown

        _publish(github.of_findings(findings, _locate), lambda: markdown.of_findings(findings))


def _is_in_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _publish(annotations: list[str], summary: Callable[[], str]) -> None:
    # The runner reads commands from both streams, and standard output may be a JSON document.
    printing.write(sys.stderr, annotations)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        printing.save(Path(path), "a", f"\n{summary()}")


def _locate(file: str) -> str:
    """GitHub wants a path from the repository's root, whatever the working directory."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or ".")
    with suppress(OSError, ValueError):
        if (path := Path(file).resolve()).is_file():
            # actions/checkout may have put the repository in a folder of the workspace.
            checkout = next((one for one in path.parents if (one / ".git").exists()), None)
            is_inside = checkout and checkout.is_relative_to(workspace.resolve())
            root = checkout if checkout and is_inside else workspace.resolve()
            return path.relative_to(root).as_posix()
    return ""
