"""HTML in which text cannot become markup: whatever `tag` did not build is escaped."""

from html import escape

from rollsure.output.text import visible


class Markup(str):
    __slots__ = ()


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """In an attribute's name `_` stands for `-`, and is dropped at the end: `class_`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
    )
    inner = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{listed}>{inner}</{name}>")


def _text(value: object) -> str:
    return escape("\n".join(map(visible, str(value).split("\n"))))
