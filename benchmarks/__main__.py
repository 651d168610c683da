"""Runs the benchmarks, and prints the tables of docs/performance.md. All of them take over an hour on two cores."""

import argparse
import compileall
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    documents,
    embedded,
    large_file,
    loading,
    long_history,
    mirroring,
    on_trino,
    parsing,
    pipeline,
    scheduling,
    server,
    wide_project,
)
from benchmarks.market import SIZES, write_history
from benchmarks.retail import in_branch
from benchmarks.retail import measuring as retail
from benchmarks.tables import Row, at_most, faster, print_table, target

ROOT = Path(__file__).parents[1]
PARTS = (
    "retail",
    "retail_postgres",
    *SIZES,
    "servers",
    "embedded",
    "documents",
    "airflow",
    "parsing",
    "history",
    "width",
    "loading",
    "mirror",
    "files",
)
_NEEDS_POSTGRES = "Left out: set AIRFLOW_CONN_HEADWATER_TEST_POSTGRES to a server's address."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. Default: all.")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    for folder in (ROOT / "src", ROOT / ".venv-dbt", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2, workers=0)

    sizes: dict[str, pipeline.Figures] = {}
    rows: list[Row] = []
    for part in (each for each in PARTS[:-1] if each in parts):
        print(f"Measuring {part}...", file=sys.stderr)
        with TemporaryDirectory() as temporary:
            project = Path(temporary)
            if part in SIZES:
                sizes[part] = _measure_size(project, part)
            else:
                rows += _COMPARISONS[part](project)

    print_table(("Measure", "Figures", "Ratio", "Target"), [*_ratios(sizes), *rows])
    print_table(("", *sizes), list(_by_size(list(sizes.values()))) if sizes else [])
    if "files" in parts:
        print_table(large_file.HEADER, list(large_file.measure()))


def _measure_size(project: Path, size: str) -> pipeline.Figures:
    write_history(project, SIZES[size])
    dbt, repeats = ROOT / ".venv-dbt/bin/dbt", 1 if size == "largest" else 3
    # In a process of its own: a child's peak memory starts at its parent's, which bare SQL would raise.
    with ProcessPoolExecutor(1) as pool:
        figures = pool.submit(pipeline.measure, project, dbt, repeats, has_incremental_rival=size == "tenfold").result()
    print(figures, file=sys.stderr)
    return figures


def _servers(folder: Path) -> Iterator[Row]:
    """On those whose connection is set, as for the tests."""

    def measure(engine: str, size: str, days: int) -> server.Figures:
        write_history(project := folder / f"{engine}_{size}", SIZES[size])
        figures = server.measure(project, engine, days)
        print(engine, size, figures, file=sys.stderr)
        return figures

    if not server.is_available("postgres"):
        print(_NEEDS_POSTGRES, file=sys.stderr)
        return
    default, tenfold = measure("postgres", "default", 7), measure("postgres", "tenfold", 7)
    yield at_most("PostgreSQL: a new day at tenfold, against the default size", tenfold.day, default.day, 2)
    for name, each in (("default size", default), ("tenfold", tenfold)):
        yield at_most(f"PostgreSQL: first build, against bare SQL: {name}", each.first_build, each.bare_build, 2)
    for name, sent, most in (
        ("a day", default.statements_a_day, 900),
        ("an idle run", default.statements_when_idle, 60),
    ):
        yield f"Statements sent for {name}", str(sent), "", target(f"at most {most}", sent <= most)
    if server.is_available("sqlserver"):
        other = measure("sqlserver", "default", 1)
        yield at_most("T-SQL: first run, against PostgreSQL", other.first_run, default.first_run, 4)
        yield at_most("T-SQL: a new day, against PostgreSQL", other.day, default.day, 4)


def _embedded(project: Path) -> Iterator[Row]:
    if not server.is_available("postgres"):
        print(_NEEDS_POSTGRES, file=sys.stderr)
        return
    for way, each in zip(("in full", "in part"), embedded.measure(project), strict=True):
        figures, is_met = f"{each.seconds:.1f} s and {each.peak_megabytes:,.0f} MB", each.peak_megabytes < 1500
        yield (
            f"The embedded engine on {embedded.ROWS:,} rows of PostgreSQL, {way}",
            figures,
            "",
            target("under 1.5 GB", is_met),
        )


def _mirror(folder: Path) -> Iterator[Row]:
    if not server.is_available("postgres"):
        print(_NEEDS_POSTGRES, file=sys.stderr)
        return
    yield from mirroring.measure(folder)


def _documents(folder: Path) -> Iterator[Row]:
    few, many = (documents.measure(folder / str(count), count) for count in (10_000, 1_000_000))
    yield at_most("One changed row of a million documents, against 10,000", many.one_row, few.one_row, 2)
    yield "Its writes", f"{many.writes_for_one_row:g}", "", target("at most 3", many.writes_for_one_row <= 3)
    figures = f"{many.first.seconds:.0f} s and {many.first.peak_megabytes:,.0f} MB"
    yield "Their first publication", figures, "", target("under 1 GB", many.first.peak_megabytes < 1000)


def _airflow(project: Path) -> Iterator[Row]:
    write_history(project, SIZES["default"])
    found = scheduling.measure(project)
    yield at_most("Under Airflow, against one DAG", found["assets"], found["one_dag"], 1.25)
    yield faster("Under Airflow, against sensors", found["assets"], found["sensors"], None)


def _parsing(project: Path) -> Iterator[Row]:
    found = parsing.measure(project)
    for label, way in (("in one process", ""), ("by the DAG processor", "processor_")):
        label = f"Parsing 300 DAGs {label}, against empty operators"
        yield at_most(label, found[f"{way}rendered"], found[f"{way}empty"], 1.5)


def _history(folder: Path) -> Iterator[Row]:
    for label, keeps_files in (("", False), (", with every file still in the inbox", True)):
        young, old = (
            long_history.measure(folder / f"{releases}_{keeps_files}", releases, keeps_files=keeps_files)
            for releases in (100, 50_000)
        )
        yield at_most(f"One row at 50,000 releases, against 100{label}", old.one_row, young.one_row, 1.5)
        yield at_most(f"Nothing changed at 50,000 releases, against 100{label}", old.idle, young.idle, None)


def _width(folder: Path) -> Iterator[Row]:
    ours, earlier = wide_project.measure(folder / "ours"), wide_project.idle_under_0_2(folder / "earlier")
    yield faster("Nothing changed at 1,000 models, against 0.2.0", ours.idle, earlier, 5)
    yield faster("A change that reaches 10 of them, against the first run", ours.small_change, ours.first_build, 5)


def _retail_on_postgres(folder: Path) -> Iterator[Row]:
    if not server.is_available("postgres"):
        print(_NEEDS_POSTGRES, file=sys.stderr)
        return
    yield from retail.on_postgres(folder)


def _trino(folder: Path) -> Iterator[Row]:
    if not on_trino.is_available():
        print(f"{_NEEDS_POSTGRES} Trino needs AIRFLOW_CONN_{on_trino.CONNECTION.upper()} too.", file=sys.stderr)
        return
    yield from on_trino.sizes(folder)
    yield from on_trino.days(folder / "days")


_COMPARISONS = {
    "retail": retail.on_duckdb,
    "branch": in_branch.measure,
    "retail_postgres": _retail_on_postgres,
    "trino": _trino,
    "servers": _servers,
    "embedded": _embedded,
    "documents": _documents,
    "airflow": _airflow,
    "parsing": _parsing,
    "history": _history,
    "width": _width,
    "loading": loading.measure,
    "mirror": _mirror,
}


def _ratios(sizes: dict[str, pipeline.Figures]) -> Iterator[Row]:
    default, tenfold, largest = map(sizes.get, SIZES)
    if default and tenfold:
        yield at_most("A new day at tenfold, against the default size", tenfold.day, default.day, 2)
    if tenfold and tenfold.incremental_dbt_day:
        label = "A day of silver and gold at tenfold, against incremental dbt"
        yield faster(label, tenfold.day_of_layers, tenfold.incremental_dbt_day, 2)
    if tenfold:
        yield at_most("Previewing an edit at tenfold, against the first run", tenfold.preview, tenfold.first_run, 0.2)
    if largest:
        yield faster("A new day at the largest, against its first run", largest.day, largest.first_run, 15)
        yield at_most("First build at the largest, against bare SQL", largest.first_build, largest.bare_build, 1.6)
    for name, figures, least in (("default size", default, 3), ("largest", largest, 10)):
        if figures:
            label = f"A day of silver and gold at the {name}, against dbt"
            yield faster(label, figures.day_of_layers, figures.dbt_build, least)
    if default:
        yield faster("Nothing changed, against dbt", default.idle, default.dbt_build, 3)
        ours, plain = default.document_writes, default.plain_documents
        ratio, target_text = f"{plain / ours:.1f}x fewer", target("15x", plain / ours >= 15)
        yield "Document writes of a day, against one for each row", f"{ours:,} and {plain:,}", ratio, target_text
    if largest:
        peak = largest.peak_megabytes / 1024
        yield "Peak memory at the largest, engine limit 2 GB", f"{peak:.1f} GB", "", target("under 4 GB", peak < 4)


def _by_size(sizes: list[pipeline.Figures]) -> Iterator[tuple[str, ...]]:
    yield "Bars", *(f"{each.bars:,}" for each in sizes)
    for name, label in {
        "first_run": "First `run`, s",
        "first_build": "Its silver and gold, without checks, s",
        "first_checks": "Their checks, s",
        "bare_build": "The same as bare SQL, s",
        "dbt_build": "`dbt build`, s",
        "day": "`run` for a new day, s",
        "day_with_fundamentals": "With new fundamentals too, s",
        "day_of_layers": "Silver and gold alone for a new day, s",
        "idle": "`run` with nothing new, s",
        "preview": "`preview` of an edit to a score, s",
    }.items():
        yield label, *(f"{getattr(each, name):.1f}" for each in sizes)
    yield "Files that it changed", *("none" if each.is_idle_silent else "some" for each in sizes)
    yield "Peak of the first `run`, MB", *(f"{each.peak_megabytes:,.0f}" for each in sizes)


if __name__ == "__main__":
    main()
