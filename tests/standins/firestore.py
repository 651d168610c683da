"""Firestore's four calls that Headwater makes, over gRPC, on the client's own messages.

Commits are atomic, their preconditions hold, and their size counts index entries and what they delete.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.cloud.firestore_v1 import types
from google.cloud.firestore_v1.field_path import parse_field_path
from google.events.cloud.firestore import DocumentEventData

Document = types.Document.pb()
COMMIT_BYTES = 10 * 2**20


class FirestoreStandIn:
    def __init__(self):
        self.documents = {}
        self.lock = threading.RLock()
        self.reset()

    def reset(self):
        self.calls = 0
        self.before_commit = self.after_commit = lambda request, context: None
        self.before_reply = lambda position, context: None
        self.on_write = lambda name, event_body: None

    def counting(self, call):
        def counted(request, context):
            self.calls += 1
            return call(request, context)

        return counted

    def commit(self, request, context):
        self.before_commit(request, context)
        if len(request.writes) > 500:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "maximum 500 writes allowed per request")
        response = types.CommitResponse.pb()()
        with self.lock:
            response.commit_time.FromNanoseconds(time.time_ns())
            new = {}
            for write in request.writes:
                name = write.delete or write.update.name
                self._require(write.current_document, self.documents.get(name), context)
                new[name] = None if write.delete else self._updated(write, response.commit_time)
                response.write_results.add().update_time.CopyFrom(response.commit_time)
            if any(each.ByteSize() > 2**20 for each in filter(None, new.values())):
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "The document exceeds the maximum allowed size.")
            touched = filter(None, [*new.values(), *map(self.documents.get, new)])
            if sum(map(_size_with_indexes, touched)) > COMMIT_BYTES:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Transaction too big. Decrease transaction size.")
            old = {name: self.documents.pop(name, None) for name in new}
            self.documents |= {name: each for name, each in new.items() if each is not None}
        for name in new:
            self.on_write(name, _event_body(new[name], old[name]))
        self.after_commit(request, context)
        return response

    def _require(self, condition, live, context):
        if condition.HasField("exists") and condition.exists != (live is not None):
            context.abort(grpc.StatusCode.NOT_FOUND if condition.exists else grpc.StatusCode.ALREADY_EXISTS, "exists")
        if condition.HasField("update_time") and (live is None or live.update_time != condition.update_time):
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the stored version does not match")

    def _updated(self, write, now):
        document = Document()
        document.CopyFrom(write.update)
        live = self.documents.get(document.name)
        if write.HasField("update_mask") and live:
            masked = {name for [name] in map(parse_field_path, write.update_mask.field_paths)}
            for name in live.fields.keys() - masked:
                document.fields[name].CopyFrom(live.fields[name])
        document.create_time.CopyFrom(live.create_time if live else now)
        document.update_time.CopyFrom(now)
        return document

    def batch_get(self, request, context):
        with self.lock:
            found = {name: self.documents.get(name) for name in request.documents}
        reply = types.BatchGetDocumentsResponse.pb()
        return iter([reply(found=each) if each else reply(missing=name) for name, each in found.items()])

    def run_query(self, request, context):
        query = request.structured_query
        asked = {field.name for field, _ in query.ListFields()}
        if not query.from_[0].collection_id:
            assert asked == {"from_", "select", "order_by", "start_at", "end_at"}
            yield from self._every_descendant(query)
            return
        assert asked <= {"from_", "limit", "order_by", "start_at"}
        collection = f"{request.parent}/{query.from_[0].collection_id}"

        def is_in(name):
            if query.from_[0].all_descendants:
                return name.startswith(request.parent) and name.split("/")[-2] == query.from_[0].collection_id
            return name.rpartition("/")[0] == collection

        with self.lock:
            found = [self.documents[name] for name in sorted(filter(is_in, self.documents))]
        for after in query.start_at.values:
            found = [each for each in found if each.name > after.reference_value]
        for position, each in enumerate(found[: query.limit.value or None]):
            self.before_reply(position, context)
            yield types.RunQueryResponse.pb()(document=each)

    def _every_descendant(self, query):
        """Names compare a segment at a time, and the id in each of these two bounds is below every other."""
        first, end = (each.values[0].reference_value.split("/")[:-1] for each in (query.start_at, query.end_at))
        with self.lock:
            names = sorted(name for name in self.documents if first <= name.split("/") < end)
        return [types.RunQueryResponse.pb()(document=Document(name=name)) for name in names]

    def count(self, request, context):
        query = request.structured_aggregation_query
        [aggregation] = query.aggregations
        assert aggregation.HasField("count")
        listing = types.RunQueryRequest.pb()(parent=request.parent, structured_query=query.structured_query)
        reply = types.RunAggregationQueryResponse.pb()()
        reply.result.aggregate_fields[aggregation.alias or "field_1"].integer_value = len(
            [*self.run_query(listing, context)]
        )
        return iter([reply])


def _size_with_indexes(document):
    """An entry holds the document's name, its parent's, the field and a value. Each item of a list has one."""
    path = document.name.partition("/documents/")[2]
    names = len(path) + len(path.rsplit("/", 2)[0]) + 2 * 16 + 32
    entries = (
        names + len(field) + min(each.ByteSize(), 1500)
        for field, value in document.fields.items()
        for each in (value, value, *value.array_value.values)
    )
    return document.ByteSize() + sum(entries)


def _event_body(new, old):
    """The event's Document has the same wire format as Firestore's, so nothing of Headwater's encodes this."""
    data = DocumentEventData.pb()()
    for target, document in ((data.value, new), (data.old_value, old)):
        if document is not None:
            target.ParseFromString(document.SerializeToString())
    return data.SerializeToString()


@contextmanager
def firestore_stand_in():
    stand_in = FirestoreStandIn()
    calls = {
        "Commit": (grpc.unary_unary_rpc_method_handler, stand_in.commit, types.CommitRequest),
        "BatchGetDocuments": (grpc.unary_stream_rpc_method_handler, stand_in.batch_get, types.BatchGetDocumentsRequest),
        "RunQuery": (grpc.unary_stream_rpc_method_handler, stand_in.run_query, types.RunQueryRequest),
        "RunAggregationQuery": (grpc.unary_stream_rpc_method_handler, stand_in.count, types.RunAggregationQueryRequest),
    }
    handlers = {
        name: kind(stand_in.counting(call), request.pb().FromString, lambda reply: reply.SerializeToString())
        for name, (kind, call, request) in calls.items()
    }
    with ThreadPoolExecutor(8) as threads:
        server = grpc.server(threads, options=[("grpc.max_receive_message_length", 10 * 2**20)])
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("google.firestore.v1.Firestore", handlers)]
        )
        stand_in.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield stand_in
        finally:
            server.stop(None).wait()
