"""A credential written straight into a manifest deserves a Secret's care."""

import re

_NAME = re.compile(r"passw|pwd|secret|token|credential|api_?key|_key\b|private|dsn", re.I)
_PASSWORD_IN_URL = re.compile(r"(?<=://)([^\s:/@]*):[^\s@]+@")


def is_sensitive(name: object) -> bool:
    """Whether a variable or header of this name is likely to hold one."""
    return bool(_NAME.search(str(name)))


def mask_url_passwords(text: str, mask: str) -> str:
    return _PASSWORD_IN_URL.sub(rf"\1:{mask}@", text)
