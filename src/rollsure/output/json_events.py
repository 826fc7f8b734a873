"""Events as JSON, for a program that follows a run."""

from dataclasses import replace
from typing import assert_never

from rollsure.core.objects import Object
from rollsure.operations import events
from rollsure.operations.report import SCHEMA
from rollsure.operations.results import ref_to_json
from rollsure.verification.result import StepResult


def to_json(event: events.Event) -> Object:
    head = {"schema": SCHEMA, "event": type(event).__name__.lower(), "at": round(event.at, 2)}
    return head | _fields(event)


def _fields(event: events.Event) -> Object:
    match event:
        case events.Notice():
            return {"text": event.text, "warning": event.is_warning}
        case events.Checked():
            return {"findings": [finding.to_json() for finding in event.findings]}
        case events.Phase():
            return {"name": event.name, "text": event.text}
        case events.Written():
            return {"object": ref_to_json(event.ref), "action": str(event.action)}
        case events.Progress():
            return {
                "object": ref_to_json(event.ref),
                "state": event.state.value,
                "message": event.message,
                "pods": event.counts._asdict() if event.counts else None,
                "clock": event.clock or None,
                "due": None if event.due is None else round(event.due, 2),
            }
        case events.Diagnosed():
            return {
                "object": ref_to_json(event.ref),
                "cause": event.cause.to_json() if event.cause else None,
                "fatal": event.is_fatal,
                "hope": event.hope or None,
            }
        case events.Probed():
            return {"sent": event.sent, "failed": event.failed}
        case events.Compared():
            steps = event.verification.steps
            return {
                "object": ref_to_json(event.verification.ref),
                "number": len(steps),
                "step": _step(steps[-1]) if steps else None,
                "note": event.verification.note or None,
                "due": None if event.due is None else round(event.due, 2),
                "warming": event.warming,
                "final": event.is_final,
            }
        case events.TargetChanged():
            return {
                "target": event.target.name,
                "wave": event.target.wave,
                "stage": event.stage,
                "due": None if event.due is None else round(event.due, 2),
                "result": event.target.to_brief_json() if event.stage == "done" else None,
            }
        case events.TargetEvent():
            return {"target": event.target, "of_target": to_json(event.event)}
        case events.Finished():
            return {"report": event.report.to_json()}
    assert_never(event)


def _step(step: StepResult) -> Object:
    """Each timeline is cut to its newest point. The report has all of them."""
    signals = tuple(replace(signal, timeline=signal.timeline[-1:]) for signal in step.signals)
    return replace(step, signals=signals).to_json()
