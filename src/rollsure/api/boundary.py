"""The edge of the public API: arguments are checked, and a run with no verdict is raised."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ParamSpec, TypeVar

from rollsure.api.client import CommonOptions
from rollsure.changes.canary import Canary
from rollsure.core import words
from rollsure.core.causes import Cause
from rollsure.core.errors import Exit, InputError, LockHeldError, RollsureError, UnreachableError
from rollsure.operations.options import Probe
from rollsure.operations.policy import READERS, RolloutPolicy
from rollsure.operations.report import Report

P = ParamSpec("P")
T = TypeVar("T")

_NO_VERDICT = (Exit.BAD_INPUT, Exit.TRY_AGAIN, Exit.NEEDS_A_PERSON)
_ERRORS = {kind.code: kind for kind in (UnreachableError, LockHeldError)}
_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (bool, int, str, Probe, Canary, RolloutPolicy)
} | {"None": type(None)}
_COMMON = {
    name: getattr(hint, "__forward_arg__", "")
    for name, hint in CommonOptions.__annotations__.items()
}


def public(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(function)
    async def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        _check(function, args, kwargs)
        try:
            result = await function(*args, **kwargs)
            report = getattr(result, "report", result)
            if isinstance(report, Report) and report.cause and report.exit_code in _NO_VERDICT:
                raise _error(report, report.cause)
        except RollsureError as error:
            # A traceback shows only the summary.
            for line in filter(None, (*error.evidence, error.fix)):
                error.add_note(line)
            raise
        return result

    signature = inspect.signature(function)
    shown = [item for name, item in signature.parameters.items() if not name.startswith("_")]
    vars(guarded)["__signature__"] = signature.replace(parameters=shown)
    return guarded


def _check(function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """`prune="false"` is true to Python, so a wrong type must not get as far as a cluster."""
    hints = {**function.__annotations__, **_COMMON}
    known = hints.keys() - {"common", "return"}
    for name in kwargs.keys() - known:
        public_names = [one for one in known if not one.startswith("_")]
        in_policy = f"Write policy=RolloutPolicy({name}=...)."
        advice = in_policy if name in READERS else words.did_you_mean(name, public_names)
        raise TypeError(f"{function.__name__}() takes no argument {name!r}. {advice}")
    bound = inspect.signature(function).bind(*args, **kwargs).arguments
    _check_types({**bound, **kwargs}, hints)
    listener(kwargs.get("on_event"))


def listener(given: Any) -> Callable[..., object] | None:
    if given is not None and (inspect.iscoroutinefunction(given) or not callable(given)):
        raise TypeError("on_event must be a plain function, and not an async one")
    return given if callable(given) else None


def _check_types(given: Mapping[str, object], hints: Mapping[str, str]) -> None:
    for name, value in given.items():
        names = hints[name].split(" | ")
        if all(part in _TYPES for part in names):
            is_stray_bool = isinstance(value, bool) and "bool" not in names
            if is_stray_bool or not isinstance(value, tuple(_TYPES[part] for part in names)):
                raise TypeError(f"{name} must be {' or '.join(names)}, not {type(value).__name__}")


def _error(report: Report, cause: Cause) -> RollsureError:
    is_input = report.exit_code == Exit.BAD_INPUT
    kind = InputError if is_input else _ERRORS.get(cause.code, RollsureError)
    error = kind(cause.summary, fix=cause.fix, evidence=cause.evidence, subject=cause.object)
    error.code, error.exit_code, error.report = cause.code, Exit(report.exit_code), report
    return error
