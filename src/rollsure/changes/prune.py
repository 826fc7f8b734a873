"""Which of a release's objects its manifests no longer name."""

from collections.abc import Collection, Iterable

from rollsure.changes import fields, ownership
from rollsure.changes.ownership import Release
from rollsure.core import objects
from rollsure.core.objects import Object, Ref


def dropped(found: Iterable[Object], named: Collection[Ref], release: Release) -> list[Object]:
    """Controllers copy labels onto what they make, so the label alone proves nothing."""
    return [
        obj
        for obj in found
        if Ref.of(obj) not in named
        and release.holds(obj)
        and fields.is_applied_by_us(obj)
        and not ownership.claim(obj, release)
        and not objects.controller_uid(obj)
        and not objects.is_terminating(obj)
    ]
