"""A real dbt project on DuckDB, imported, gives dbt's rows, and its tests become checks that can fail."""

import subprocess

import duckdb
import pytest

from tests.dbt.conftest import DBT
from tests.standins.servers import unavailable

PROJECT = {
    "dbt_project.yml": "{name: library, profile: library, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "library: {target: dev, outputs: {dev: {type: duckdb, path: dbt.duckdb}}}",
    "seeds/books.csv": "id,Title,_shelf,_id\n1,Emma,,7\n2,Ulysses,b,8\n3, Walden ,null,9\n",
    "seeds/loans.csv": "id,book_id,lent_on,fine\n1,1,2024-01-31,0.5\n2,1,2024-02-01,0\n3,2,2024-02-01,2\n",
    "models/staging/stg_books.sql": "-- All of them.\nwith b as (select * from {{ ref('books') }}) select * from b",
    "models/staging/stg_loans.sql": "select loans.*, [fine::text, 'x'] as notes from {{ source('desk', 'loans') }}",
    "models/fined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('stg_loans') }} where fine > 0",
    "models/fines.sql": """
        {{ config(materialized='incremental', unique_key='book_id', tags=['money'], post_hook='select 1') }}
        select book_id, sum(fine) as total, max(lent_on) as last_on, max(notes[1]) as note from {{ ref('fined') }}
        {% if is_incremental() %} where lent_on > (select max(last_on) from {{ this }}) {% endif %}
        group by book_id
    """,
    "models/popular.sql": """
        select b.id, b.title, count(l.id) as loans
        from {{ ref('stg_books') }} as b left join {{ ref('stg_loans') }} as l on l.book_id = b.id group by all
    """,
    "models/properties.yml": """
        sources: [{name: desk, schema: main, tables: [name: loans]}]
        snapshots:
          - {name: book_versions, relation: "ref('books')", config: {strategy: check, check_cols: all, unique_key: id}}
        models:
          - name: stg_books
            description: "Books /* and */ nothing else: really."
            columns:
              - {name: id, data_tests: [unique, not_null]}
              - {name: _shelf, description: Where it stands., data_tests: [unique]}
          - name: stg_loans
            columns:
              - {name: id, data_tests: [unique]}
              - {name: book_id, data_tests: [relationships: {arguments: {to: "ref('popular')", field: id}}]}
        unit_tests:
          - name: a_book_that_nobody_has_borrowed_counts
            model: popular
            given:
              - {input: "ref('stg_books')", rows: [{id: 1, title: "NO"}]}
              - {input: "ref('stg_loans')", rows: []}
            expect: {format: csv, rows: "id,title,loans\\n1,NO,0"}
    """,
    "tests/no_fine_is_large.sql": "select * from {{ ref('fines') }} where total > 100 and '*/' <> '/*'",
}


@pytest.mark.cloud
def test_an_imported_project_gives_dbts_rows_and_its_tests_are_checks(shop):
    if not DBT.exists():
        unavailable("no dbt: make .venv-dbt/installed")
    shop.remove("include")
    for path, text in PROJECT.items():
        shop.write(f"old/{path}", text)
    for command in ("seed", "run"):
        subprocess.run([DBT, command, "--quiet"], cwd=shop.root / "old", check=True)

    done = shop.command("import-dbt", "old", "--dbt", str(DBT))
    assert done.returncode == 0, done.stderr
    assert "old/models/fines.sql: its post-hook" in done.stdout
    assert shop.command("test").stdout == "1 test passed.\n"
    shop.run()
    with duckdb.connect(shop.root / "old/dbt.duckdb") as old:
        for table in ("silver.stg_books", "gold.fines", "gold.popular"):
            expected = old.sql(f"select * from {table.partition('.')[2]} order by 1").fetchall()
            assert shop.rows(f"select * from {table} order by 1") == expected

    shop.edit("include/seeds/books.csv", "Emma", "Persuasion")
    shop.edit("include/seeds/loans.csv", "3,2,2024-02-01,2", "3,9,2024-02-01,200")
    results = shop.attempt()
    assert shop.rows("select title from silver.book_versions where id = 1 order by dbt_valid_from") == [
        ("Emma",),
        ("Persuasion",),
    ]
    assert "no_fine_is_large" in str(results["transform_library_gold", "fines"])
    assert "relationships_stg_loans" in str(results["transform_library_gold", "popular"])


def test_check_names_a_file_of_dbts_that_was_left_beside_a_model(shop):
    shop.write("include/sql/shop/gold/schema.yml", "version: 2\nmodels:\n  - name: items\n")
    assert "schema.yml: this is a file of dbt's" in shop.command("check").stderr
