"""actionlint reads the workflows, and gcloud's own parser every command that a user is given."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.deploy.validators import TOOLS, command_for, gcloud_parser, run

pytestmark = pytest.mark.deploy

ROOT = Path(__file__).parents[2]
VALUES = {"HEADWATER_GCP_PROJECT": "acme", "HEADWATER_GCP_REGION": "europe-west1", "HEADWATER_BUCKET": "acme-headwater"}
MISTYPED = ["run", "jobs", "update", "step", "--imag", "step:1"]


def gcloud_commands(script):
    """Returns the arguments of each, with some value in the place of each variable."""
    text = re.sub(r"\$(\w+)", lambda found: VALUES.get(found[1], "some-value"), script.replace("\\\n", " "))
    lines = re.findall(r"(?m)(?:^ *|\| *|\$\()gcloud (.*?)\)?$", text)
    return [shlex.split(each, comments=True) for each in lines]


def test_gcloud_takes_every_command_of_deploy_the_workflows_and_the_docs(shop, site):
    printed = shop.command("deploy", "main", "--dry-run", "--image", "step:1", **VALUES).stdout
    examples = [
        block for page in ROOT.glob("docs/**/*.md") for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text())
    ]
    workflows = [each.read_text() for each in ROOT.glob("deploy/*.yml")]
    found = [gcloud_commands("\n".join(each)) for each in ([printed], examples, workflows)]
    assert all(len(each) > 3 for each in found)
    done = run(gcloud_parser(), shop.root, site.url, json.dumps([MISTYPED, *(each for some in found for each in some)]))
    assert json.loads(done.stdout or "null") == [MISTYPED], done.stderr


def test_actionlint_finds_nothing_in_the_workflows(shop, site):
    workflows = [".github/workflows/pull-request.yml", "deploy/promote.yml"]
    done = run([*command_for(TOOLS / "bin/actionlint"), *workflows], shop.root, site.url)
    assert done.returncode == 0, done.stdout + done.stderr
