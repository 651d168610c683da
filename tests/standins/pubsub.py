"""Pub/Sub's two calls that a trigger makes, over gRPC, on the client's own messages.

An Airflow home's config/airflow_local_settings.py calls `install`.
"""

import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import grpc
from google.protobuf.empty_pb2 import Empty
from google.pubsub_v1 import AcknowledgeRequest, PullRequest, PullResponse, SubscriberAsyncClient
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcAsyncIOTransport


class Subscription:
    def __init__(self, name):
        self.name, self.address = name, None
        self.waiting, self.unacknowledged = queue.Queue(), set()

    def notify(self, name):
        """As a bucket does of a new object."""
        self.unacknowledged.add(ack_id := uuid4().hex)
        self.waiting.put(
            {"ack_id": ack_id, "message": {"attributes": {"eventType": "OBJECT_FINALIZE", "objectId": name}}}
        )

    def pull(self, request, context):
        if request.subscription != self.name:
            context.abort(grpc.StatusCode.NOT_FOUND, request.subscription)
        while context.is_active():
            try:
                return PullResponse(received_messages=[self.waiting.get(timeout=0.2)])
            except queue.Empty:
                continue
        return PullResponse()

    def acknowledge(self, request, context):
        self.unacknowledged -= set(request.ack_ids)
        return Empty()


@contextmanager
def subscription_stand_in(name):
    subscription, handler = Subscription(name), grpc.unary_unary_rpc_method_handler
    calls = {
        "Pull": handler(subscription.pull, PullRequest.deserialize, PullResponse.serialize),
        "Acknowledge": handler(subscription.acknowledge, AcknowledgeRequest.deserialize, Empty.SerializeToString),
    }
    with ThreadPoolExecutor(4) as threads:
        server = grpc.server(threads, [grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", calls)])
        subscription.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield subscription
        finally:
            server.stop(None).wait()


def install(address):
    from airflow.providers.google.cloud.hooks.pubsub import PubSubAsyncHook

    async def connect(hook):
        return SubscriberAsyncClient(
            transport=SubscriberGrpcAsyncIOTransport(channel=grpc.aio.insecure_channel(address))
        )

    PubSubAsyncHook._get_subscriber_client = connect
