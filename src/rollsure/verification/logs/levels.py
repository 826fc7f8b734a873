"""The level of a log line, from a field's value or from the start of plain text."""

import re
from enum import Enum, auto


class Level(Enum):
    INFO = auto()
    """This includes debug and trace."""
    WARNING = auto()
    ERROR = auto()
    """This includes everything worse."""


_WORDS = {
    Level.INFO: "trace trce trc debug debu dbug dbg verbose vrb fine finer finest info inf "
    "information informational notice",
    Level.WARNING: "warn warning wrn",
    Level.ERROR: "error erro eror err fail severe crit critical crt fatal fata ftl panic pani pnc "
    "dpanic alert emerg emergency",
}
_BY_WORD = {word: level for level, words in _WORDS.items() for word in words.split()}
_BY_LETTER = {
    **dict.fromkeys("DI", Level.INFO),
    "W": Level.WARNING,
    **dict.fromkeys("EF", Level.ERROR),
}

_HEADER = 160
_KLOG = re.compile(r"[IWEF]\d{4} \d\d:\d\d:\d\d|[DIWEF], \[\d{4}-")
_CANDIDATE = re.compile(rf"(?:{'|'.join(_BY_WORD)}|log)\b".encode())
_CAPITALS = re.compile(r"""(?<![\w/=%'"-])[A-Z]++(?![\w='"]|\.\w|/(?![A-Z]))""")
_SET_APART = re.compile(r"(?<=[\[<|\t:(])\w++ {0,8}[\]>|\t]|(?<!\S)\w++(?::|  | \[| - )")
_PHP = re.compile(r"PHP (?:(Fatal|Parse|Recoverable fatal) error|Warning|Notice|Deprecated):")
_NOTHING = re.compile(r": ++(?:<nil>|(?i:nil|null|none|false|0))$")
_BRACKETED = re.compile(r"\[[^\[\]]*+\]|\([^()]*+\)")
_WORD = re.compile(r"(?<!\S)[A-Za-z][a-z]++:?(?!\S)")
_DATE_WORD = re.compile(
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?!\S)"
)


def of_word(word: str) -> Level | None:
    # slog writes ERROR+2, and OpenTelemetry writes ERROR2.
    return _BY_WORD.get(word.lower()) or _BY_WORD.get(word.lower().strip().rstrip("+-0123456789"))


def of_letter(letter: str) -> Level | None:
    return _BY_LETTER.get(letter)


def of_syslog(number: float) -> Level:
    return Level.ERROR if number <= 3 else Level.WARNING if number == 4 else Level.INFO


def on_scale(number: float, scale: tuple[int, int]) -> Level:
    warning, error = scale
    return Level.ERROR if number >= error else Level.WARNING if number >= warning else Level.INFO


def of_text(line: str) -> Level | None:
    """Returns the level that comes before the message. A word inside the message is no level."""
    if _KLOG.match(line):
        return _BY_LETTER[line[0]]
    # PHP-FPM passes PHP's own errors on as notices or warnings.
    if "PHP " in line and (php := _PHP.search(line, 0, _HEADER)):
        return Level.ERROR if php[1] else Level.WARNING
    start, end = _first_level(line)
    if not end:
        return None
    word = line[start:end]
    level = _BY_WORD.get(word.lower(), Level.INFO)
    if level is not Level.ERROR and (start == 0 or word.isupper()):
        return level
    if _NOTHING.match(line, end):
        return None
    before = _DATE_WORD.sub("", _BRACKETED.sub("", line[:start]))
    # One word before the level may be the name of a logger or a thread. More are a sentence.
    is_marked = word.isupper() or before.rstrip(" ").endswith(("[", "<", "|", "\t"))
    return level if len(_WORD.findall(before)) <= is_marked else None


def _first_level(line: str) -> tuple[int, int]:
    """Finds the first level's name that is in capitals, or is set apart by punctuation."""
    # This keeps each character in its place, and is much faster than a search that ignores case.
    lowered = line[:_HEADER].encode("ascii", "replace").lower()
    for found in _CANDIDATE.finditer(lowered):
        start = found.start()
        if _CAPITALS.match(line, start) or (found[0] != b"log" and _SET_APART.match(line, start)):
            return found.span()
    return 0, 0
