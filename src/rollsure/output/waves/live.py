"""The live view of a run in waves: one row for each target."""

from rich.cells import cell_len
from rich.text import Text

from rollsure.core import durations
from rollsure.output.live import ASCII, BLOCKS, PHASES, cut, fitted, pod_bar
from rollsure.output.run_summary import headline
from rollsure.output.text import Names, plain
from rollsure.output.waves.log import TargetRow, WaveBoard
from rollsure.output.waves.standing import detail, tally
from rollsure.readiness.rollouts import Counts

# Each state's mark, its mark in ASCII and its colour. If not all fit, the earlier get the rows.
_LOOKS = {
    "left broken": ("✗", "x", "bold red"),
    "failed": ("✗", "x", "bold red"),
    "no verdict": ("?", "?", "bold yellow"),
    "rolling back": ("!", "!", "bold yellow"),
    "troubled": ("!", "!", "bold yellow"),
    "running": ("•", "*", "cyan"),
    "checking": ("•", "*", "cyan"),
    "soaking": ("•", "*", "green"),
    "waiting": ("·", ".", "dim"),
    "rolled back": ("↩", "<", "yellow"),
    "ready": ("✓", "+", "green"),
    "checked": ("✓", "+", "green"),
    "skipped": ("-", "-", "dim"),
}
_URGENCY = {state: place for place, state in enumerate(_LOOKS)}
_STATE_WIDTH, _BAR_WIDTH = 12, 10


def frame(
    board: WaveBoard, now: float, size: tuple[int, int], *, is_ascii: bool = False
) -> list[Text]:
    """The view's lines, cut to the size. If the rows do not fit, the most urgent are kept."""
    width, height = max(size[0], 1), max(size[1], 1)
    rows = shown = list(board.rows.values())
    if not rows:
        return []
    if len(rows) >= height:
        urgent = sorted(range(len(rows)), key=lambda index: _URGENCY[_look(rows[index])])
        shown = [rows[index] for index in sorted(urgent[: max(height - 2, 0)])]
    names = [plain(row.changed.target.name) for row in shown]
    name_width = min(max(map(cell_len, names), default=0), max(width // 3, 12))
    doing = plain(board.phase.partition(":")[0]).capitalize() or "Starting"
    lines = [Text.assemble((doing, "bold"), f"  {durations.to_text(int(now))}  {board.tally}")]
    for row, name in zip(shown, names, strict=True):
        mark, simple, colour = _LOOKS[_look(row)]
        line = Text.assemble((simple if is_ascii else mark, colour), " ")
        line.append(f"{row.changed.target.wave} ", "dim").append(fitted(name, name_width))
        line.append(f"  {row.state:<{_STATE_WIDTH}} ", colour)
        lines.append(line + _doing(row, board.command, now, is_ascii))
    if len(shown) < len(rows):
        visible = {row.changed.target.name for row in shown}
        hidden = [row.state for row in rows if row.changed.target.name not in visible]
        lines.append(Text(f"  and {len(hidden)} more: {tally(hidden)}", "dim"))
    return cut(lines, (width, height), is_ascii)


def _look(row: TargetRow) -> str:
    return (
        "troubled" if not row.is_done and row.state != "rolling back" and row.cause else row.state
    )


def _doing(row: TargetRow, command: str, now: float, is_ascii: bool) -> Text:
    changed, board = row.changed, row.board
    if row.is_done:
        return Text(plain(detail(changed.target, command)), "" if changed.target.cause else "dim")
    if changed.stage in ("waiting", "checking") and not board.waiting:
        return Text(plain(row.note), "dim")
    line = Text()
    if counts := [one.latest.counts for one in board.rows.values() if one.latest.counts]:
        total = Counts(*map(sum, zip(*counts, strict=True)))
        line += pod_bar(total, _BAR_WIDTH, ASCII if is_ascii else BLOCKS).append("  ")
    if cause := row.cause:
        return line.append(plain(f"{cause.code}: {headline(cause)}"), "yellow")
    if changed.due is not None:
        return line.append(f"{durations.to_text(max(0, round(changed.due - now)))} left")
    step = PHASES.get(board.phase, "").lower() if board.phase != "rollback" else ""
    first = next(iter(board.waiting), None)
    waiting = f"{Names()(first.latest.ref)}: {first.latest.message}" if first else ""
    parts = (step, board.tally if board.rows else "", row.note or waiting)
    return line.append(plain(", ".join(filter(None, parts))))
