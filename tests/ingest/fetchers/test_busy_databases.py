"""Three writers change a real database, between fetches and during them. A comparison must find all that they did."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.ingest.fetchers.orders import ORDERS, declare
from tests.workspace import INGEST

WRITERS, ROUNDS = 3, 4
CURRENT_VERSIONS = "select id, total from bronze.orders_history where _valid_to is null order by id"


class Writer:
    """It has rows of its own, so that no two wait for each other. A transaction may stay open over several fetches."""

    def __init__(self, connection, number, seed, now):
        self.connection, self.rng, self.now = connection, random.Random(f"{seed} {number}"), now
        self.ids = list(range(number, 3000, WRITERS))
        self.next_id = 3000 + number
        self.statements_left = 0

    def write(self):
        rng, cursor = self.rng, self.connection.cursor()
        self.statements_left = self.statements_left or rng.choice([1, 1, 1, 3, 60])
        match rng.choice(["insert", "update", "update", "delete", "update without the time"]):
            case "insert":
                cursor.execute(f"insert into orders values ({self.next_id}, 1, '', {self.now})")
                self.ids.append(self.next_id)
                self.next_id += WRITERS
            case "delete":
                cursor.execute(f"delete from orders where id = {self.ids.pop(rng.randrange(len(self.ids)))}")
            case kind:
                stamp = f", changed_at = {self.now}" if kind == "update" else ""
                cursor.execute(
                    f"update orders set total = {rng.randint(0, 999)}{stamp} where id = {rng.choice(self.ids)}"
                )
        self.statements_left -= 1
        if not self.statements_left:
            self.connection.rollback() if rng.random() < 0.1 else self.connection.commit()


@contextmanager
def at_work(writers):
    is_over = threading.Event()

    def keep_writing(writer):
        for _ in range(40):
            writer.write()
            if is_over.wait(0.02):
                return

    with ThreadPoolExecutor(WRITERS) as pool:
        working = [pool.submit(keep_writing, each) for each in writers]
        yield
        is_over.set()
    for each in working:
        each.result()


@pytest.mark.parametrize(("database", "seed"), [("postgres", 1), ("postgres", 2), ("postgres", 3), ("mysql", 1)])
@pytest.mark.cloud
def test_after_a_comparison_bronze_equals_the_table(shop, execute, connect, database, seed):
    execute("alter table orders add primary key (id)")
    execute("insert into orders values " + ", ".join(f"({at}, 1, '', '2024-01-01')" for at in range(3000)))
    declare(shop, table="orders", apply="replace", keep_history=True, cursor={"column": "changed_at", "overlap": "0"})
    rng, now = random.Random(seed), "now()" if database == "postgres" else "utc_timestamp()"
    with closing(connect()) as one, closing(connect()) as two, closing(connect()) as three:
        writers = [Writer(each, number, seed, now) for number, each in enumerate((one, two, three))]
        for _ in range(ROUNDS):
            for _ in range(2):
                with at_work(writers):
                    shop.run() if rng.random() < 0.4 else shop.on_schedule(INGEST)
                for writer in rng.choices(writers, k=20):
                    writer.write()
            shop.run()  # with transactions still open
            with closing(connect()) as reader:
                (cursor := reader.cursor()).execute("select id, total from orders order by id")
                assert shop.rows(ORDERS) == shop.rows(CURRENT_VERSIONS) == list(cursor.fetchall())
    history = shop.rows("select * exclude (_file, _line) from bronze.orders_history order by all")
    shop.act(INGEST, "replay")
    assert shop.rows("select * exclude (_file, _line) from bronze.orders_history order by all") == history
    assert len(history) > 3100
