"""What can be checked of deploy/ with no container engine and no Kubernetes, and the runbook's restore."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from conftest import SCALE, gallery_of, hits, ids, needs

import outsole
from outsole import cluster_commands
from outsole.index_builder.versions import release

ROOT = Path(__file__).parents[1]
SECRETS = {"RAY_AUTH_TOKEN": "a", "OUTSOLE_METRICS_TOKEN": "b", "DATA": "/srv"}


def tool(*command, **variables):
    needs(shutil.which(command[0]), f"`{command[0]}` on the PATH")
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)


def options_of_cluster_up(script, **variables):
    """Runs a node's start-up script with stand-ins for the programs, and reads its call as the CLI would."""
    stand_ins = 'outsole() { printf "%s\\n" "$@" >&3; }; hostname() { echo 10.0.0.1; }; exec 3>&1; exec() { :; }'
    words = tool("bash", "-c", f"{stand_ins}\n{script}\nwait", **variables).stdout.splitlines()
    assert words[:2] == ["cluster", "up"]
    return cluster_commands.up.make_context("up", words[2:]).params


def test_compose_accepts_the_file_and_only_with_its_secrets():
    command = ("docker-compose", "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json")
    head, worker = json.loads(tool(*command, **SECRETS, WORKERS="3").stdout)["services"].values()
    assert ([port["host_ip"] for port in head["ports"]], worker["deploy"]["replicas"]) == (["127.0.0.1"], 3)
    variables = {name: value for name, value in head["environment"].items() if value}
    options = options_of_cluster_up(head["command"][2].replace("$$", "$"), **variables)
    assert (options["cluster"], options["workers"], options["cpus"]) == ("10.0.0.1:6379", 3, 2)
    assert "RAY_AUTH_TOKEN" in tool(*command, **SECRETS | {"RAY_AUTH_TOKEN": ""}).stderr


def test_the_manifests_build_and_meet_the_schemas_of_kubernetes():
    built = {
        own["kind"]: own for own in yaml.safe_load_all(tool("kubectl", "kustomize", ROOT / "deploy/kuberay").stdout)
    }
    cluster = built.pop("RayCluster")["spec"]
    pods = [group["template"]["spec"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    for resource in (*built.values(), *({"apiVersion": "v1", "kind": "Pod", "spec": pod} for pod in pods)):
        kubernetes_validate.validate(resource, "1.33", strict=True)
    head, worker = (pod["containers"][0] for pod in pods)
    assert head["image"] == worker["image"] == f"registry.example.com/outsole:{release()}"
    options = options_of_cluster_up(head["lifecycle"]["postStart"]["exec"]["command"][2], **built["ConfigMap"]["data"])
    # One worker fills a pod, so that each further one makes the autoscaler add another.
    assert (cluster["enableInTreeAutoscaling"], options["cpus"]) == (True, float(worker["resources"]["limits"]["cpu"]))


def test_the_image_gets_every_package_and_turns_authentication_on():
    text = (ROOT / "deploy/Dockerfile").read_text()
    copied = {source for line in re.findall(r"^COPY (.+)", text, re.M) for source in shlex.split(line)[:-1]}
    assert all((ROOT / source).exists() for source in copied)
    assert set(re.findall(r'^"outsole[.\w]*" = "(\w+)"', (ROOT / "pyproject.toml").read_text(), re.M)) < copied
    assert "RAY_AUTH_MODE=token" in text


def test_the_runbook_backs_up_and_restores(soles, fragment, s3, tmp_path):
    backup, restore = re.findall(r"```sh\n(outsole index copy.*?)```", (ROOT / "docs/runbook.md").read_text(), re.S)
    places = {"INDEX": s3, "BACKUP": str(tmp_path / "backup"), "RESTORED": f"{s3} again"}

    def follow(script):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(["bash", "-ec", script], env=os.environ | places | {"PATH": path}, check=True)

    outsole.build_index(gallery_of(soles, tmp_path / "in", "a.png", "b.png"), s3, SCALE, metadata={"a": {"size": 9}})
    outsole.copy_index(s3, places["BACKUP"])
    outsole.add_references(s3, soles[2], SCALE)
    outsole.purge_references(s3, "b")
    follow(backup)
    assert len(list(tmp_path.glob("backup/shards/*"))) == 2
    follow(restore)
    restored = places["RESTORED"]
    assert (hits(restored, fragment), ids(restored, 1)) == (hits(s3, fragment), ["a"])
    assert outsole.index_history(restored) == outsole.index_history(s3)
    assert outsole.list_references(restored) == outsole.list_references(s3)


def test_a_copy_overwrites_nothing_else(soles, tmp_path):
    outsole.build_index(soles[0], index := tmp_path / "index", SCALE)
    outsole.build_index(soles[1], other := tmp_path / "other", SCALE)
    outsole.copy_index(index, ahead := tmp_path / "ahead")
    outsole.add_references(ahead, soles[2], SCALE)
    for target in (other, ahead, tmp_path):
        with pytest.raises(outsole.InputError, match="nothing is overwritten"):
            outsole.copy_index(index, target)
    assert (ids(other), ids(ahead)) == (["s01"], ["s00", "s02"])
