"""Kubernetes' API for pods, on loopback. It validates each manifest, and runs its container as a process."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from uuid import uuid4

import kubernetes_validate

from tests.standins.web import Reply, web_site

# The image has no Airflow.
ENTRY_POINT = "import runpy, sys; sys.modules['airflow'] = None; runpy.run_module('headwater', run_name='__main__')"
_PATH = re.compile(r"/api/v1/namespaces/([^/]+)/(pods|events)(?:/([^/]+))?")


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _expanded(text, variables):
    """Does to an argument what the kubelet does."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


class Cluster:
    def __init__(self, namespace, images, secrets):
        """`images` has the folder of each image's code, and `secrets` the variables in each Secret."""
        self.namespace, self.images, self.secrets = namespace, images, secrets
        self.pods, self.created, self.deleted, self.threads = {}, [], [], []
        self.fates = {}
        """By task, how its next pod goes instead of running: "Error", "OOMKilled", or "Running" until it is deleted."""

    def answer(self, request):
        namespace, kind, name = _PATH.fullmatch(request.path).groups()
        if namespace != self.namespace:
            return Reply({"kind": "Status", "reason": "Forbidden"}, 403)
        if kind == "events":
            return Reply(b"" if "watch" in request.query else {"items": [], "metadata": {"resourceVersion": "1"}})
        if request.method == "POST":
            return self._create(json.loads(request.body))
        if not name:
            return Reply({"items": self._selected(request.query.get("labelSelector", "")), "metadata": {}})
        if name not in self.pods:
            return Reply({"kind": "Status", "reason": "NotFound"}, 404)
        if request.method == "PATCH":
            self.pods[name]["metadata"]["labels"] |= json.loads(request.body)["metadata"]["labels"]
        if request.method == "DELETE":
            self.deleted.append(name)
            return Reply(self.pods.pop(name))
        return Reply(self.pods[name])

    def _selected(self, selector):
        def meets(labels, term):
            if term.startswith("!"):
                return term[1:] not in labels
            name, sign, value = re.fullmatch(r"(.*?)(!?=)(.*)", term).groups()
            return (labels.get(name) == value) == (sign == "=")

        terms = list(filter(None, selector.split(",")))
        return [
            pod for pod in list(self.pods.values()) if all(meets(pod["metadata"]["labels"], each) for each in terms)
        ]

    def _create(self, pod):
        try:
            kubernetes_validate.validate(pod, kubernetes_validate.utils.latest_version(), strict=True)
        except kubernetes_validate.ValidationError as error:
            return Reply({"kind": "Status", "reason": "Invalid", "message": error.message}, 422)
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", pod["metadata"]["name"]):
            return Reply({"kind": "Status", "reason": "Invalid", "message": "metadata.name"}, 422)
        pod["metadata"] |= {"uid": uuid4().hex, "creationTimestamp": _now()}
        self._set_state(pod, "Running", {"running": {"startedAt": _now()}})
        self.pods[pod["metadata"]["name"]] = pod
        self.created.append(pod)
        self.threads.append(thread := threading.Thread(target=self._run, args=[pod]))
        thread.start()
        return Reply(pod, 201)

    def _run(self, pod):
        [container], started = pod["spec"]["containers"], _now()
        if (fate := self.fates.pop(container["args"][2], None)) == "Running":
            return
        code, output = (137, "") if fate else self.execute(container)
        end = {"exitCode": code, "reason": fate or ("Error" if code else "Completed"), "message": output[-2000:]}
        state = {"terminated": end | {"startedAt": started, "finishedAt": _now()}}
        self._set_state(pod, "Failed" if code else "Succeeded", state)

    def execute(self, container):
        image, variables = self.images[container["image"]], {}
        for source in container.get("envFrom", ()):
            variables |= self.secrets[source["secretRef"]["name"]]
        for each in container["env"]:
            variables[each["name"]] = _expanded(each["value"], variables)
        command = [sys.executable, "-c", ENTRY_POINT, *(_expanded(each, variables) for each in container["args"])]
        variables["PYTHONPATH"] = str(image)
        done = subprocess.run(command, cwd=image, env=variables, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    def _set_state(self, pod, phase, state):
        status = {"name": "base", "image": "", "imageID": "", "ready": phase == "Running", "restartCount": 0}
        pod["status"] = {"phase": phase, "containerStatuses": [status | {"state": state}]}


@contextmanager
def kubernetes_stand_in(namespace, images, secrets):
    """Yields the cluster, whose `connection` is one for Airflow."""
    cluster = Cluster(namespace, images, secrets)

    def as_json(request):
        reply = cluster.answer(request)
        reply.headers["Content-Type"] = "application/json"
        return reply

    with web_site() as site:
        site.answer = as_json
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": site.url}}],
            "users": [{"name": "test", "user": {"token": "test"}}],
        }
        cluster.connection = json.dumps({"conn_type": "kubernetes", "extra": {"kube_config": json.dumps(config)}})
        try:
            yield cluster
        finally:
            for each in cluster.threads:
                each.join()
