"""Names that tell objects apart, and are no longer than they need to be."""

from collections.abc import Iterable

from rollsure.core.objects import Ref


class Names:
    def __init__(self, home: str = "") -> None:
        """`home`: the namespace that goes without saying. By default, the first one met."""
        self.home = home
        self._groups: dict[str, str] = {}

    @classmethod
    def among(cls, refs: Iterable[Ref]) -> "Names":
        """Names every namespace, where there are several."""
        return cls("*" if len({ref.namespace for ref in refs} - {""}) > 1 else "")

    def __call__(self, ref: Ref) -> str:
        self.home = self.home or ref.namespace
        is_usual = self._groups.setdefault(ref.kind, ref.group) == ref.group
        kind = ref.kind if is_usual else f"{ref.kind}.{ref.group or 'core'}"
        where = "" if ref.namespace in ("", self.home) else f" in {ref.namespace}"
        return f"{kind}/{ref.name}{where}"
