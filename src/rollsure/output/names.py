"""Short names for objects. A name has a group or namespace only where it needs one."""

from collections.abc import Iterable

from rollsure.core.objects import Ref


class Names:
    """The short names of objects, with a group or namespace only where one is needed."""

    def __init__(self, home: str = "") -> None:
        """`home` is the namespace that is left out. By default, it is the first one seen."""
        self.home = home
        self._groups: dict[str, str] = {}

    @classmethod
    def among(cls, refs: Iterable[Ref]) -> "Names":
        """Names for these objects, which show every namespace if there are several."""
        return cls("*" if len({ref.namespace for ref in refs} - {""}) > 1 else "")

    def __call__(self, ref: Ref) -> str:
        self.home = self.home or ref.namespace
        is_usual = self._groups.setdefault(ref.kind, ref.group) == ref.group
        kind = ref.kind if is_usual else f"{ref.kind}.{ref.group or 'core'}"
        where = "" if ref.namespace in ("", self.home) else f" in {ref.namespace}"
        return f"{kind}/{ref.name}{where}"
