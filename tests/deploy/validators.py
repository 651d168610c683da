"""Runs the programs that `make test-deploy` installs. Whatever they try to reach is refused on loopback."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from tests.standins.servers import unavailable

TOOLS = Path(__file__).parents[2] / ".deploy-tools"
QUIET = {
    "CHECKPOINT_DISABLE": "1",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "1",
}
PARSE = """
import json, sys
sys.path[:0] = [sys.argv[1] + "/lib", sys.argv[1] + "/lib/third_party"]
from googlecloudsdk import gcloud_main

parser, refused = gcloud_main.CreateCLI([])._TopElement().ai.parser, []
for command in json.load(sys.stdin):
    try:
        parser.parse_args(command)
    except SystemExit:
        refused.append(command)
print(json.dumps(refused))
"""


def command_for(program):
    """Returns how to run an x86-64 program on this machine."""
    if not (TOOLS / "installed").exists():
        unavailable("Terraform, actionlint and gcloud are not installed: run `make test-deploy`")
    if platform.machine() == "x86_64":
        return [str(program)]
    if not (qemu := shutil.which("qemu-x86_64-static")):
        unavailable("this machine needs Debian's qemu-user-static and libc6-amd64-cross")
    return [qemu, "-L", "/usr/x86_64-linux-gnu", str(program)]


def run(command, folder, proxy, typed=None, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "HTTPS_PROXY": proxy, "HTTP_PROXY": proxy}
    environment |= QUIET | variables
    return subprocess.run(
        command, cwd=folder, env=environment, input=typed, capture_output=True, text=True, check=False
    )


def provider_mirror(folder):
    """Returns a folder for `terraform init -plugin-dir`, in which a script starts Google's provider."""
    command_for("terraform")
    [provider] = (TOOLS / "plugins").rglob("terraform-provider-google_*")
    script = folder / provider.relative_to(TOOLS)
    script.parent.mkdir(parents=True)
    script.write_text(f'#!/bin/sh\nexec {" ".join(command_for(provider))} "$@"\n')
    script.chmod(0o755)
    return folder / "plugins"


def gcloud_parser():
    command_for("gcloud")
    [sdk] = (TOOLS / "share").glob("google-cloud-sdk-*")
    return [sys.executable, "-S", "-c", PARSE, str(sdk)]
