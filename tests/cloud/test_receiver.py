"""The receiver, served by functions-framework."""

import pytest

from headwater.errors import TransientError
from headwater.serve.documents.events import encode

pytestmark = pytest.mark.cloud


def event(sequence, path="serving_control/current", **fields):
    control = {"publish_id": f"p{sequence}", "published_at": "", "sequence": sequence, "snapshots": {}}
    return encode("main", path, control | fields, None)[1]


def sequences(receiver):
    return [each["sequence"] for each in receiver.handled()]


@pytest.mark.parametrize("memory", ["file", "firestore"])
def test_duplicates_and_older_events_are_dropped_even_after_a_restart(receiver, firestore, memory):
    variables = {"HEADWATER_RECEIVER_DATABASE": "receiver", "HEADWATER_GCP_PROJECT": "test"} if memory != "file" else {}
    for burst in ((1, 1, 3, 2), (3, 1, 4)):
        with receiver.running(**variables):
            assert {receiver.send(event(each)) for each in burst} == {200}
    assert sequences(receiver) == [1, 3, 4]
    assert bool(firestore.documents) == (memory == "firestore")


def test_each_control_document_has_its_own_sequence(receiver):
    with receiver.running():
        receiver.send(event(5))
        receiver.send(event(1, "serving_control/sales"))
    assert sequences(receiver) == [5, 1]


def test_junk_is_acknowledged_and_never_handled(receiver):
    deleted = b"\x12" + event(9)[1:]  # the same document, as the old value alone
    junk = [
        b"",
        b"\xff\xfe not protobuf",
        b'{"sequence": 9}',
        event(9)[:-3],
        deleted,
        event("9"),
        event(9, snapshots=1),
    ]
    with receiver.running():
        assert [receiver.send(each) for each in junk] == [200] * len(junk)
        assert receiver.send(event(9), kind="google.cloud.storage.object.v1.finalized") == 200
        receiver.send(event(1))
    assert sequences(receiver) == [1]


def test_an_event_whose_handler_failed_is_handled_when_it_comes_again(receiver):
    with receiver.running():
        (receiver.folder / "broken").touch()
        assert receiver.send(event(1)) == 500
        (receiver.folder / "broken").unlink()
        assert receiver.send(event(1)) == 200
    assert sequences(receiver) == [1]


def test_the_embedded_store_sends_each_publication_and_keeps_one_that_was_not_taken(shop, receiver):
    shop.use(documents={"engine": "sqlite", "path": "data/documents.sqlite", "event_url": f"{receiver.url}/?key=k3y"})
    shop.stock("apple,north,1")
    with pytest.raises(TransientError, match="published, but event_url did not take the event") as failure:
        shop.run()
    assert "k3y" not in str(failure.value)
    first = shop.control

    with receiver.running():
        shop.run()
        assert receiver.handled() == [first]
        shop.stock("apple,north,2")
        shop.run()
        shop.run()
    assert receiver.handled() == [first, shop.control]
