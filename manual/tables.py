"""What both reference pages need for their tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args, get_origin


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for cells in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(" ".join(each.replace("|", " or ").split()) for each in cells) + " |"
    yield ""


def choices_in(annotation: object) -> list[object]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for each in get_args(annotation) for choice in choices_in(each)]
