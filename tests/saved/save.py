"""Saves a small project with two publications, a reject and a refused file."""

import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.workspace import Workspace

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        shop = Workspace(Path(folder)).become_shop()
        shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3", "fig,south,-1")
        shop.run()
        shop.stock("apple,north,7", file="second.csv")
        shop.drop("items/odd.csv", "a,b\n1,2")
        shop.run()
        with tarfile.open(f"tests/saved/format-{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for name in ("headwater.yaml", "airflow_settings.yaml", "include", "data"):
                archive.add(shop.root / name, name)
