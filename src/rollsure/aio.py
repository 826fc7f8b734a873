"""The async form of each function in `rollsure`, with the same arguments and results."""

from rollsure.api import edits, inspect, release, rollout
from rollsure.api.wrappers import public

__all__ = [
    "check",
    "delete",
    "deploy",
    "history",
    "pause",
    "plan",
    "rehearse",
    "releases",
    "restart",
    "resume",
    "rollback",
    "scale",
    "set_env",
    "set_image",
    "set_resources",
    "status",
    "undo",
    "wait",
    "why",
]

deploy = public(release.deploy)
wait = public(release.wait)
rollback = public(release.rollback)
delete = public(release.delete)
releases = public(release.releases)
check = public(inspect.check)
why = public(inspect.why)
plan = public(inspect.plan)
rehearse = public(inspect.rehearse)
status = public(rollout.status)
history = public(rollout.history)
undo = public(rollout.undo)
pause = public(rollout.pause)
resume = public(rollout.resume)
restart = public(rollout.restart)
set_image = public(edits.set_image)
set_env = public(edits.set_env)
set_resources = public(edits.set_resources)
scale = public(edits.scale)
