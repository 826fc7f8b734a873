"""kubectl's `-o` formats for objects: json, yaml, name and jsonpath."""

import json
import re
from collections.abc import Callable
from typing import Any

from rollsure.core import objects
from rollsure.core.errors import InputError
from rollsure.core.objects import Object
from rollsure.output.text import plain

# Kubernetes reads these as booleans or numbers, though PyYAML would leave them unquoted.
_AMBIGUOUS = re.compile(r"[yYnN]|[-+]?(0[oOxXbB]\w+|[0-9_]*\.?[0-9_]+\.?([eE][-+]?[0-9]+)?)")
_STRING = "tag:yaml.org,2002:str"


def name_of(obj: Object) -> str:
    """The object's name as kubectl prints it, such as `deployment.apps/api`."""
    group, kind = objects.group_kind(obj)
    resource = f"{kind.lower()}.{group}" if group else kind.lower()
    return plain(f"{resource}/{objects.name(obj)}")


class Printer:
    """Gives the text for one object after another."""

    def __init__(self, form: str, template: str = "", *, managed_fields: bool = False) -> None:
        forms: dict[str, Callable[[Object], str]] = {
            "name": lambda obj: f"{name_of(obj)}\n",
            "json": _json,
            "yaml": self._yaml,
            "jsonpath": self._jsonpath,
            "jsonpath-file": self._jsonpath,
            "jsonpath-as-json": self._matches,
        }
        if form not in forms:
            raise InputError(
                f'unable to match a printer suitable for the output format "{form}", '
                f"allowed formats are: {','.join(sorted(forms))}"
            )
        self._print, self._template = forms[form], template
        self._managed_fields, self._count = managed_fields, 0
        if form.startswith("jsonpath"):
            if not template:
                raise InputError("template format specified but no template given")
            # A mistake in it must come out before anything is written.
            self._print({})

    def __call__(self, obj: Object) -> str:
        if not self._managed_fields:
            metadata = {k: v for k, v in obj["metadata"].items() if k != "managedFields"}
            obj = {**obj, "metadata": metadata}
        self._count += 1
        return self._print(obj)

    def _jsonpath(self, obj: Object) -> str:
        from rollsure.core import jsonpath

        return jsonpath.render(self._template, obj)

    def _matches(self, obj: Object) -> str:
        from rollsure.core import jsonpath

        return _json(jsonpath.compile(self._template).find(obj))

    def _yaml(self, obj: Object) -> str:
        import yaml

        class Dumper(yaml.SafeDumper):
            def ignore_aliases(self, data: Any) -> bool:
                return True

        def string(dumper: Dumper, text: str) -> yaml.ScalarNode:
            read_as = dumper.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
            is_ambiguous = read_as != _STRING or _AMBIGUOUS.fullmatch(text)
            style = "|" if "\n" in text else '"' if is_ambiguous else None
            return dumper.represent_scalar(_STRING, text, style)

        Dumper.add_representer(str, string)
        separator = "---\n" if self._count > 1 else ""
        return separator + yaml.dump(obj, Dumper=Dumper)


def _json(value: object) -> str:
    # A CI runner obeys `##[` even inside a JSON string. The escape reads back as the same text.
    return json.dumps(value, indent=4, sort_keys=True).replace("##", "#\\u0023") + "\n"
