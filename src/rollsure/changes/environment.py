"""`set env`: the variables to set and to remove."""

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from rollsure.changes import content, edits
from rollsure.core import diff, kinds, objects, words
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref

_NAME = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]*")
# Such as debug, 8080 or eu-west-1. Anything longer or odder might be a credential.
_SETTING = re.compile(r"[\w.-]{0,15}")


@dataclass(frozen=True, slots=True)
class SetEnv:
    variables: Sequence[Object] = ()
    """As they go into a container's `env`."""
    removed: Sequence[str] = ()
    containers: str = "*"
    overwrite: bool = True
    action = "env updated"

    @classmethod
    def parse(cls, items: Iterable[str], *, prefix: str = "") -> Self:
        """Reads `NAME=VALUE` and `NAME-`. An error quotes no item, which may be a password."""
        variables, removed = {}, []
        for number, item in enumerate(items, 1):
            name, equals, value = item.partition("=")
            if not (equals or name.endswith("-")) or not _NAME.fullmatch(name):
                raise InputError(
                    f"variable {number} is neither NAME=VALUE nor NAME-",
                    fix="A name has letters, digits, _, - and ., and starts with no digit.",
                )
            if equals:
                variables[name] = {"name": prefix + name, **({"value": value} if value else {})}
            else:
                removed.append(name[:-1])
        if both := [name for name in removed if name in variables]:
            raise InputError(f"{both[0]} is both set and removed", fix="Keep one of the two.")
        return cls(tuple(variables.values()), tuple(removed))

    def with_keys_of(self, source: Object, keys: Sequence[str], prefix: str) -> Self:
        """Adds a reference to each of those keys of a ConfigMap or Secret, or to all."""
        if objects.group_kind(source) not in kinds.CONFIG:
            raise InputError(f"--from needs a ConfigMap or a Secret, not {Ref.of(source)}")
        held = sorted(objects.dig(source, "data", default={}))
        if missing := [key for key in keys if key not in content.data(source)]:
            fix = words.did_you_mean(missing[0], held)
            raise InputError(f"{Ref.of(source)} has no key {missing[0]}", fix=fix)
        field = "secretKeyRef" if source["kind"] == "Secret" else "configMapKeyRef"
        added = [
            {
                "name": prefix + re.sub(r"[^a-zA-Z0-9_]", "_", key).upper(),
                "valueFrom": {field: {"name": objects.name(source), "key": key}},
            }
            for key in held
            if key in keys or not keys
        ]
        return replace(self, variables=(*self.variables, *added))

    @property
    def sensitive_values(self) -> list[str]:
        return [item["value"] for item in self.variables if _is_sensitive(item)]

    def check(self, found: Sequence[Object]) -> None:
        edits.require_container(found, self.containers)

    def apply(self, obj: Object) -> Object:
        edited = copy.deepcopy(obj)
        new = {item["name"]: item for item in self.variables}
        for container in edits.matching(edited, self.containers):
            old = [item for item in container.get("env") or () if item["name"] not in self.removed]
            for item in () if self.overwrite else old:
                if new.get(item["name"], item) != item:
                    raise InputError(
                        f"{Ref.of(obj)}: {item['name']} already has a value, "
                        "and --overwrite is false"
                    )
            known = {item["name"] for item in old}
            container["env"] = [
                *(new.get(item["name"], item) for item in old),
                *(item for name, item in new.items() if name not in known),
            ]
            if not container["env"]:
                del container["env"]
        return edited

    def describe(self, obj: Object) -> str:
        items = (*map(_shown, self.variables), *(f"{name}-" for name in self.removed))
        return " ".join(("set env", *edits.container_flag(self.containers), *items))


def _is_sensitive(variable: Object) -> bool:
    """By the rule that hides a value in a diff."""
    value = variable.get("value")
    shown = str(diff.Difference(f"env[{variable['name']}].value", None, value))
    return bool(value) and len(shown) < 200 and not shown.endswith(f"added {value}")


def _shown(variable: Object) -> str:
    if source := next(iter((variable.get("valueFrom") or {}).values()), None):
        return f"{variable['name']}=<{source['key']} of {source['name']}>"
    value = variable.get("value", "")
    is_plain = _SETTING.fullmatch(value) and not _is_sensitive(variable)
    return f"{variable['name']}={value if is_plain else '***'}"
