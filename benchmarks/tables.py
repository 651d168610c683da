"""The rows of the tables in docs/performance.md."""

Row = tuple[str, str, str, str]
"""A measure, its figures, their ratio and its target."""


def at_most(label: str, ours: float, theirs: float, limit: float | None) -> Row:
    wanted = target(f"at most {limit}x", ours / theirs <= limit) if limit else ""
    return label, f"{ours:.1f} s and {theirs:.1f} s", f"{ours / theirs:.2f}x", wanted


def faster(label: str, ours: float, theirs: float, least: float | None) -> Row:
    wanted = target(f"{least}x", theirs / ours >= least) if least else ""
    return label, f"{ours:.1f} s and {theirs:.1f} s", f"{theirs / ours:.1f}x faster", wanted


def target(text: str, is_met: bool) -> str:
    return text if is_met else f"{text}: **missed**"


def print_table(header: tuple[str, ...], rows: list[Row] | list[tuple[str, ...]]) -> None:
    if rows:
        print("\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows)), end="\n\n")
