"""Dataform's API over gRPC. It compiles a Git commit with Dataform's own CLI, and runs the actions on a BigQuery."""

import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.cloud import dataform_v1beta1 as api
from google.cloud.dataform_v1beta1.services.dataform.transports import DataformGrpcTransport

from tests.standins.servers import unavailable

CLI = Path(__file__).parents[2] / ".dataform-cli"
Invocation, Action = api.WorkflowInvocation.State, api.WorkflowInvocationAction.State


def name_of(target):
    return ".".join(target[part] for part in ("database", "schema", "name"))


@cache
def compiled(archive, *options):
    with TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        shutil.copy(CLI / "package.json", folder)
        shutil.copytree(CLI / "node_modules/@dataform/core", Path(folder, "node_modules/@dataform/core"))
        command = [CLI / "node_modules/.bin/dataform", "compile", folder, "--json", "--timeout=5m", *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


class Unavailable(Exception):
    pass


class Dataform:
    def __init__(self, name, folder, bigquery):
        self.name, self.folder, self.bigquery = name, folder, bigquery
        self.graphs, self.invocations, self.results, self.threads = {}, {}, {}, []
        self.of_unknown_kind = []
        """The targets of actions that are newer than the client. Each fails when it is run."""
        self.outages = 0
        """How many of the next questions about an invocation get a 503."""
        self.may_run = threading.Event()
        self.may_run.set()

    def CreateCompilationResult(self, request):
        assert request.parent == self.name
        result, config = request.compilation_result, request.compilation_result.code_compilation_config
        graph = compiled(
            subprocess.check_output(["git", "-C", self.folder, "archive", result.git_commitish]),
            f"--default-database={config.default_database}",
            f"--default-location={config.default_location}",
            f"--schema-suffix={config.schema_suffix}",
            f"--vars={','.join(map('='.join, config.vars.items()))}",
        )
        result.name = f"{self.name}/compilationResults/{len(self.graphs)}"
        errors = graph.get("graphErrors", {}).get("compilationErrors", ())
        result.compilation_errors = [{"path": each.get("fileName"), "message": each["message"]} for each in errors]
        self.graphs[result.name] = graph
        return result

    def QueryCompilationResultActions(self, request):
        def details(each):
            shared = {"tags": each.get("tags"), "disabled": each.get("disabled"), "select_query": each["query"]}
            return shared | {"dependency_targets": each.get("dependencyTargets")}

        graph = self.graphs[request.name]
        actions = [{"target": each["target"], "declaration": {}} for each in graph.get("declarations", ())]
        actions += [{"target": each["target"], "relation": details(each)} for each in graph.get("tables", ())]
        actions += [{"target": each["target"], "assertion": details(each)} for each in graph.get("assertions", ())]
        actions += [{"target": {"name": each["name"]}, "bigquery_unit_test": {}} for each in graph.get("tests", ())]
        actions += [{"target": each} for each in self.of_unknown_kind]
        return api.QueryCompilationResultActionsResponse(compilation_result_actions=actions)

    def CreateWorkflowInvocation(self, request):
        invocation = request.workflow_invocation
        invocation.name, invocation.state = (
            f"{self.name}/workflowInvocations/{len(self.invocations)}",
            Invocation.RUNNING,
        )
        self.invocations[invocation.name], self.results[invocation.name] = invocation, []
        self.threads.append(thread := threading.Thread(target=self._run, args=[invocation]))
        thread.start()
        return invocation

    def GetWorkflowInvocation(self, request):
        if self.outages:
            self.outages -= 1
            raise Unavailable
        return self.invocations[request.name]

    def CancelWorkflowInvocation(self, request):
        self.invocations[request.name].state = Invocation.CANCELING
        return api.CancelWorkflowInvocationResponse()

    def QueryWorkflowInvocationActions(self, request):
        return api.QueryWorkflowInvocationActionsResponse(workflow_invocation_actions=self.results[request.name])

    def _run(self, invocation):
        while not self.may_run.wait(0.02) and invocation.state == Invocation.RUNNING:
            pass
        graph, config = self.graphs[invocation.compilation_result], invocation.invocation_config
        actions = {name_of(each["target"]): each for each in (*graph.get("tables", ()), *graph.get("assertions", ()))}
        needs = {
            name: actions.keys() & map(name_of, each.get("dependencyTargets", ())) for name, each in actions.items()
        }
        tags = set(config.included_tags)
        chosen = {name for name, each in actions.items() if not tags or tags & set(each.get("tags", ()))}
        order, states = list(TopologicalSorter(needs).static_order()), {}
        for name in reversed(order) if config.transitive_dependencies_included else ():
            chosen |= needs[name] if name in chosen else set()
        for name in (each for each in order if each in chosen):
            reason = None
            if invocation.state != Invocation.RUNNING:
                states[name] = Action.CANCELLED
            elif any(states.get(each, Action.SUCCEEDED) != Action.SUCCEEDED for each in needs[name]):
                states[name] = Action.SKIPPED
            else:
                reason = self._build(name, actions[name], config.fully_refresh_incremental_tables_enabled)
                states[name] = Action.FAILED if reason else Action.SUCCEEDED
            result = {"target": actions[name]["target"], "state": states[name], "failure_reason": reason}
            self.results[invocation.name].append(result)
        self.results[invocation.name] += [{"target": each, "state": Action.FAILED} for each in self.of_unknown_kind]
        ended = Invocation.FAILED if Action.FAILED in states.values() else Invocation.SUCCEEDED
        invocation.state = ended if invocation.state == Invocation.RUNNING else Invocation.CANCELLED

    def _build(self, name, action, is_full_refresh):
        """Returns why it failed."""
        try:
            self.bigquery.create_dataset(name.rpartition(".")[0], exists_ok=True)
            if action.get("type") == "incremental" and not is_full_refresh and self._exists(name):
                self.bigquery.query(f"insert into `{name}` {action['incrementalQuery']}").result()
            else:
                self.bigquery.query(f"create or replace table `{name}` as {action['query']}").result()
            rows = 0 if "type" in action else len(list(self.bigquery.query(f"select * from `{name}`").result()))
        except GoogleAPIError as error:
            return str(error)
        return f"Assertion failed, expected zero rows, got {rows}" if rows else None

    def _exists(self, name):
        try:
            return bool(self.bigquery.get_table(name))
        except NotFound:
            return False


@contextmanager
def dataform_stand_in(name, folder, bigquery):
    if not (CLI / "installed").exists():
        unavailable("Dataform's CLI is not installed: run `make test-cloud`")
    service = Dataform(name, folder, bigquery)

    def handler(call):
        def answer(request, context):
            try:
                return getattr(service, call)(request)
            except Unavailable:
                return context.abort(grpc.StatusCode.UNAVAILABLE, "The service is currently unavailable.")

        return grpc.unary_unary_rpc_method_handler(
            answer,
            getattr(api, f"{call}Request").deserialize,
            lambda reply: type(reply).serialize(reply),
        )

    calls = {call: handler(call) for call in vars(Dataform) if call[0].isupper()}
    with ThreadPoolExecutor(4) as threads:
        handlers = [grpc.method_handlers_generic_handler("google.cloud.dataform.v1beta1.Dataform", calls)]
        server = grpc.server(threads, handlers)
        service.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield service
        finally:
            server.stop(None).wait()
            service.may_run.set()
            for each in service.threads:
                each.join()


def client_of(address):
    return api.DataformClient(transport=DataformGrpcTransport(channel=grpc.insecure_channel(address)))
