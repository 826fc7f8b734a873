"""Adds the caller's cluster to the commands that `why` suggests."""

import shlex
from dataclasses import replace

from rollsure.api.client import Connection
from rollsure.operations.why.result import Survey


def aimed(survey: Survey, connection: Connection) -> Survey:
    """A command that is pasted must reach the cluster that was asked, not the default one."""
    given = [("--kubeconfig", connection.kubeconfig), ("--context", connection.context)]
    ending = "".join(f" {flag} {shlex.quote(value)}" for flag, value in given if value)
    if not ending:
        return survey

    def aim(command: str) -> str:
        own = ending.replace(" --context", " --kube-context") if command[:5] == "helm " else ending
        return command.replace(" && ", f"{own} && ") + own

    entries = (replace(item, commands=tuple(map(aim, item.commands))) for item in survey.entries)
    return replace(survey, entries=tuple(entries))
