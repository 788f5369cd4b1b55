"""The secrets that a pod's containers get, and how they are masked. Each container runs as a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from kubernetes.client import models as k8s

from podsteps.authoring import shell
from podsteps.authoring.plan import StepCode, plan_function
from podsteps.credentials import AWS_VARIABLES, SOURCE_PREFIX
from podsteps.k8s.deployment import Deployment
from podsteps.launchers.kubernetes import redaction, spec
from podsteps.signatures import Signature

SECRETS = {"AWS_ACCESS_KEY_ID": "source-id", "AWS_ENDPOINT_URL": "http://source", "KEY": "made-up-key"}


def build_containers(processes, store="/store"):
    prototype = k8s.V1Container(
        name="base", image="step", env=[k8s.V1EnvVar(name="PODSTEPS_STORE", value=store)], volume_mounts=[]
    )
    pod = k8s.V1Pod(metadata=k8s.V1ObjectMeta(name="pod"), spec=k8s.V1PodSpec(containers=[prototype]))
    template = {"spec": {"containers": [{"env": [{"name": "PODSTEPS_STORE"}]}]}}
    spec.add_containers(pod, processes, Deployment(template, {}, "step-secrets"))
    return [*pod.spec.init_containers, *pod.spec.containers]


def resolve_environment(container):
    """Return the variables that the kubelet sets, if the Secret has `SECRETS`."""
    environment = {}
    for variable in container.env:
        selector = variable.value_from and variable.value_from.secret_key_ref
        if not selector:
            environment[variable.name] = variable.value
        elif selector.key in SECRETS or not selector.optional:
            assert (selector.name, variable.value) == ("step-secrets", None)
            environment[variable.name] = SECRETS[selector.key]
    return environment


def get_aws_settings(image, store, **task_variables):
    [process] = plan_function(StepCode(Path(image), Signature("load", ())), {}, [])
    process.env |= task_variables
    [container] = build_containers([process], store)
    return {name: value for name, value in resolve_environment(container).items() if "AWS_" in name}


@pytest.mark.parametrize(("store", "prefix"), [("/store", ""), ("s3://bucket/outputs", SOURCE_PREFIX)])
def test_only_a_built_in_step_gets_the_aws_settings_and_an_s3_store_keeps_its_own(store, prefix):
    expected = {prefix + name: value for name, value in SECRETS.items() if name in AWS_VARIABLES}
    assert get_aws_settings("warehouse", store) == expected
    assert get_aws_settings("sales", store) == {}
    overridden = get_aws_settings("warehouse", store, AWS_ENDPOINT_URL="http://task")
    assert overridden[f"{prefix}AWS_ENDPOINT_URL"] == "http://task"


def test_a_command_without_secrets_is_not_wrapped():
    processes = shell.plan_command({"command": ["true"]}, [])
    assert [container.command for container in build_containers(redaction.add_redaction(processes))] == [
        ["true"]
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="a pod is Linux")
def test_a_command_in_an_image_without_python_is_masked(tmp_path, monkeypatch):
    monkeypatch.setattr(redaction, "INTERPRETER_DIRECTORY", str(tmp_path))
    arguments = {"command": 'echo "$KEY" >&2; printf "\\377%s" "$KEY"; exit 3', "container": "other"}
    copy, command = build_containers(
        redaction.add_redaction(shell.plan_command(arguments, ["KEY"]), "warehouse")
    )
    assert (copy.image, command.image) == ("warehouse", "other")
    assert resolve_environment(copy) == {}

    subprocess.run([sys.executable, *copy.command[1:]], check=True)
    argv = [argument.replace("$$", "$") for argument in command.command]
    result = subprocess.run(
        argv, env=resolve_environment(command) | {"PATH": os.defpath}, capture_output=True
    )
    assert (result.stdout, result.stderr, result.returncode) == (b"***\n\xff***", b"", 3)

    python = argv[: argv.index("-I")]
    script = "import os, json; print(os.__file__, json.__file__)"
    paths = subprocess.check_output([*python, "-I", "-S", "-c", script], text=True).split()
    assert [Path(path).is_relative_to(tmp_path) for path in paths] == [True, True]
