"""The flags that set a field of the policy, and --wave, without which some of them mean nothing.

Most commands import this module, so whatever only some of them need is imported late.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from rollsure.cli.flags import PATH, Command, Decorator, DurationType, grouped, is_given

if TYPE_CHECKING:
    from rollsure import RolloutPolicy
    from rollsure.api.policy_file import PolicyFile, Setting


def _duration(flag: str, name: str, text: str) -> Decorator:
    return click.option(flag, name, type=DurationType(), help=text)


def _complete_cause(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from rollsure.core.causes import Code

    return [f"{code}=" for code in Code if code.startswith(typed)]


def _complete_check(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from rollsure.api.policy_file import check_names

    return [name for name in check_names() if name.startswith(typed)]


def probe_option(name: str) -> Decorator:
    return click.option(
        "--probe",
        name,
        metavar="ADDRESS",
        multiple=True,
        help="Send requests to this URL or service/NAME[:PORT]/PATH during the rollout, and count "
        "those that fail. Repeatable.",
    )


def probe_expect_option(name: str) -> Decorator:
    return click.option(
        "--probe-expect",
        name,
        metavar="STATUS",
        help="The status that the probe must get, such as 200 or 2xx. Default: the class of "
        "status that it got before the rollout.",
    )


# The key is the field of RolloutPolicy that the flag sets.
_POLICY: dict[str, Decorator] = {
    "timeout": _duration("--timeout", "timeout", "Bound the wait. Default: 10m without progress."),
    "soak": _duration("--soak", "soak", "How long new pods must stay ready. Default: 10s."),
    "patience": click.option(
        "--patience",
        metavar="CODE=DURATION",
        multiple=True,
        shell_complete=_complete_cause,
        help="How long that cause may last before it fails the gate. Repeatable.",
    ),
    "strict": click.option(
        "--strict/--no-strict",
        default=None,
        help="Fail on a check's warning, and on an object that gives no signal.",
    ),
    "rollback": click.option(
        "--rollback/--no-rollback", default=None, help="Put back what was there on failure."
    ),
    "rollback_timeout": _duration("--rollback-timeout", "rollback_timeout", "Bound the rollback."),
    "delete_timeout": _duration("--timeout", "delete_timeout", "Bound the wait. Default: 5m."),
    "lock_wait": _duration(
        "--lock-wait", "lock_wait", "Wait this long for the lock. Default: 20s."
    ),
    "restart_on_config": click.option(
        "--restart-on-config",
        type=click.Choice(["auto", "always", "never"]),
        help="Restart the readers of a changed ConfigMap or Secret. auto: the Deployments that "
        "read it at start.",
    ),
    "ignore_checks": click.option(
        "--ignore-check",
        "ignore_checks",
        metavar="RULE",
        multiple=True,
        shell_complete=_complete_check,
        help="Silence a check.",
    ),
    "ci_limit": _duration(
        "--ci-limit", "ci_limit", "When the CI job is killed, to check the clocks."
    ),
    "verify": click.option(
        "--verify/--no-verify",
        default=None,
        help="Compare the errors, latency and error logs of the new pods with those of the old "
        "pods, and fail if they are worse.",
    ),
    "verify_for": _duration(
        "--verify-for",
        "verify_for",
        "Watch each step for at most this long. Implies --verify. Default: 2m.",
    ),
    "warm_up": _duration(
        "--warm-up",
        "warm_up",
        "Do not count this much of each new pod's first traffic. Implies --verify. Default: 15s.",
    ),
    "steps": click.option(
        "--steps",
        metavar="SIZE,...",
        help="The canary's sizes in turn, as pods or as shares of all pods, such as 1,25%,50%. "
        "Implies --verify. Default: one step of two pods.",
    ),
    "prometheus": click.option(
        "--prometheus",
        metavar="ADDRESS",
        help="Send the policy's [[metrics]] queries to this URL or service/NAME[.NAMESPACE]. "
        "Implies --verify.",
    ),
    "smoke_test": click.option(
        "--smoke-test",
        metavar="COMMAND",
        help="Run this shell command once the release is ready. The release fails if it does.",
    ),
    "wave_soak": _duration(
        "--wave-soak",
        "wave_soak",
        "How long a wave must stay ready before the next one starts. Default: 0s.",
    ),
    "max_parallel": click.option(
        "--max-parallel",
        type=int,
        metavar="N",
        help="Work on at most this many targets at a time. Default: 10.",
    ),
    "max_failures": click.option(
        "--max-failures",
        type=int,
        metavar="N",
        help="Go on until more than this many targets have failed. A failure in the first wave "
        "always stops the run. Default: 0.",
    ),
    "rollback_waves": click.option(
        "--rollback-waves/--no-rollback-waves",
        default=None,
        help="When a failure stops the run, also roll back the other targets that it changed.",
    ),
    "skip_unreachable": click.option(
        "--skip-unreachable/--no-skip-unreachable",
        default=None,
        help="Go on without the targets that cannot be reached at the start.",
    ),
    "probe": probe_option("probe"),
    "probe_expect": probe_expect_option("probe_expect"),
}
GATE = ("timeout", "soak", "patience", "strict")
ROLLBACK = ("rollback", "rollback_timeout", "lock_wait")
DEPLOY = (*GATE, *ROLLBACK, "restart_on_config", "ignore_checks", "ci_limit")
IMPLY_VERIFY = ("verify_for", "warm_up", "steps", "prometheus")
VERIFY = ("verify", *IMPLY_VERIFY, "smoke_test")
READ_WAVES = ("max_parallel", "skip_unreachable")
WRITE_WAVES = (*READ_WAVES, "max_failures")
WAVES = (*WRITE_WAVES, "wave_soak", "rollback_waves")
_POLICY_FILE = click.option(
    "--policy",
    "policy_path",
    type=PATH,
    metavar="FILE",
    help="Default: $ROLLSURE_POLICY, or the nearest rollsure.toml.",
)


def policy(*names: str) -> Decorator:
    """Passes `policy`: the policy file, and over it the flags for those fields."""
    return grouped("policy", _policy, _policy_options(names))


def policy_for_waves(command: Command) -> Command:
    """Like `policy`, for a command that reads the file only for its targets."""

    def build(**given: Any) -> RolloutPolicy | None:
        return _policy(**given) if click.get_current_context().params["waves"] else None

    return grouped("policy", build, _policy_options(READ_WAVES))(command)


def policy_sources(*names: str) -> Decorator:
    """Passes `sources`: the policy file, and every setting in the order in which they apply."""
    return grouped("sources", _sources, _policy_options(names))


def _policy_options(names: Sequence[str]) -> dict[str, Decorator]:
    return {**{name: _POLICY[name] for name in names}, "policy_path": _POLICY_FILE}


def _policy(**given: Any) -> RolloutPolicy:
    from rollsure.api import policy_file

    return policy_file.combine(_sources(**given)[1])


def _sources(policy_path: str | None, **given: Any) -> tuple[PolicyFile, list[Setting]]:
    from rollsure.api import policy_file

    command = click.get_current_context().command
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    flags = []
    for option in (param for param in command.params if param.name in chosen):
        name, value = str(option.name), chosen[str(option.name)]
        flag = (option.secondary_opts if value is False else option.opts)[-1]
        flags.append(policy_file.flag_setting(name, value, flag))
        if name == "timeout" and command.name == "rollback" and "rollback_timeout" not in chosen:
            # For `rollback` these are the same timeout, and the file must not beat the flag.
            flags.append(policy_file.flag_setting("rollback_timeout", value, flag))
        if name in IMPLY_VERIFY and "verify" not in chosen:
            flags.append(policy_file.flag_setting("verify", True, flag))
    file = policy_file.find(policy_path)
    return file, policy_file.overlay(file.settings, flags)


def waves(command: Command) -> Command:
    """Passes `waves`, which is None without --wave. The other flags for waves are the policy's."""

    @functools.wraps(command)
    def gathering(waves: tuple[str, ...], **values: Any) -> int:
        for name in () if waves else filter(is_given, WAVES):
            # A flag that turns a setting of the policy file off asks for nothing.
            if click.get_current_context().params[name] is not False:
                raise click.UsageError(f"--{name.replace('_', '-')} needs --wave.")
        return command(waves=waves or None, **values)

    return click.option(
        "--wave",
        "waves",
        metavar="TARGET,...",
        multiple=True,
        help="Act on these targets side by side. A target is a kubeconfig context, a table in "
        "rollsure.toml, or a glob. Give it once for each wave, in order.",
    )(gathering)
