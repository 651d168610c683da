"""Writes the reference pages. Run it with `make docs` after you change a command or a setting."""

from pathlib import Path

from manual import commands, settings

FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTE = "<!-- `make docs` writes this page from the code. Edit the code instead. -->"


def pages() -> dict[Path, str]:
    written = {"commands.md": commands.page(), "settings.md": settings.page()}
    return {FOLDER / name: "\n".join([_NOTE, *lines]).rstrip() + "\n" for name, lines in written.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
