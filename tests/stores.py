"""Backs up and restores each of a local profile's stores alone."""

import shutil
from uuid import uuid4

PLACES = {
    "stage": "stage",
    "warehouse": "warehouse.duckdb",
    "analytics": "analytics.duckdb",
    "documents": "documents.sqlite",
    "exports": "exports",
}


def back_up(root, store):
    place, backup = root / "data" / PLACES[store], root / "backups" / uuid4().hex
    backup.parent.mkdir(exist_ok=True)
    return shutil.copytree(place, backup, symlinks=True) if place.is_dir() else shutil.copyfile(place, backup)


def lose(root, store):
    for each in (root / "data").glob(f"{PLACES[store]}*"):
        shutil.rmtree(each) if each.is_dir() else each.unlink()


def restore(root, store, backup, *, copies_over=False):
    """A backup that is copied over a folder leaves the newer files there."""
    place = root / "data" / PLACES[store]
    if not copies_over:
        lose(root, store)
    if backup.is_dir():
        for link in (each for each in place.rglob("*") if each.is_symlink()):
            link.unlink()
        shutil.copytree(backup, place, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copyfile(backup, place)
