"""The async form of each function in `rollsure`, with the same arguments and results."""

from rollsure.api import looking, releasing, verbs
from rollsure.api.boundary import public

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

deploy = public(releasing.deploy)
wait = public(releasing.wait)
rollback = public(releasing.rollback)
delete = public(releasing.delete)
releases = public(releasing.releases)
check = public(looking.check)
why = public(looking.why)
plan = public(looking.plan)
rehearse = public(looking.rehearse)
status = public(verbs.status)
history = public(verbs.history)
undo = public(verbs.undo)
pause = public(verbs.pause)
resume = public(verbs.resume)
restart = public(verbs.restart)
set_image = public(verbs.set_image)
set_env = public(verbs.set_env)
set_resources = public(verbs.set_resources)
scale = public(verbs.scale)
