"""Writing results. A reader that has gone away must not change a verdict."""

import json
import os
import sys
from collections.abc import Iterable
from typing import TextIO


def write(stream: TextIO, lines: Iterable[str]) -> None:
    try:
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()
    except OSError:
        silence(stream)


def write_json(document: object) -> None:
    # A CI runner obeys `##[` even inside a JSON string. The escape reads back as the same text.
    write(sys.stdout, [json.dumps(document, indent=2).replace("##", "#\\u0023")])


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
