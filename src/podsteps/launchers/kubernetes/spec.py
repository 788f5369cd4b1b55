"""Adds a step's containers to the pod that the provider has built."""

from copy import deepcopy
from hashlib import sha256
from typing import Any

from kubernetes.client import models as k8s

from podsteps.credentials import AWS_VARIABLES, SOURCE_PREFIX
from podsteps.k8s.deployment import Deployment
from podsteps.launchers.process import Process
from podsteps.protocol import STORE_VARIABLE

CALL_ANNOTATION = "podsteps/call"
WORKING_DIRECTORY = "/work"


def add_containers(pod: Any, processes: list[Process], deployment: Deployment) -> None:
    """Add a container for each process. Each copies the provider's, so operator arguments apply to all."""
    prototype = pod.spec.containers[0]
    containers = [
        _build_container(prototype, process, pod.metadata.name, deployment) for process in processes
    ]
    *init_containers, main_container = containers
    main_container.name = prototype.name
    pod.spec.init_containers = [*(pod.spec.init_containers or []), *init_containers]
    pod.spec.containers[0] = main_container
    invocations = [
        (container.image, process.command, process.env)
        for container, process in zip(containers, processes, strict=True)
    ]
    pod.metadata.annotations = {
        **(pod.metadata.annotations or {}),
        CALL_ANNOTATION: sha256(repr(invocations).encode()).hexdigest(),
    }


def build_private_secret(pod: Any, processes: list[Process]) -> dict[str, Any] | None:
    """Return a Secret with each `private_env`, or None. `pod` owns it, so Kubernetes deletes both."""
    values = {name: value for process in processes for name, value in process.private_env.items()}
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.metadata.name, "uid": pod.metadata.uid}
    metadata = {"name": pod.metadata.name, "ownerReferences": [owner]}
    return {"metadata": metadata, "immutable": True, "stringData": values} if values else None


def _build_container(prototype: Any, process: Process, pod_name: str, deployment: Deployment) -> Any:
    container = deepcopy(prototype)
    container.name = process.name
    container.image = process.image or prototype.image
    container.command = [_escape_variables(argument) for argument in process.command]
    if process.uses_working_directory:
        container.working_dir = WORKING_DIRECTORY
    if process.is_external:
        _remove_store_access(container, deployment.pod["spec"]["containers"][0])
    container.env = [
        *container.env,
        *(k8s.V1EnvVar(name=name, value=_escape_variables(value)) for name, value in process.env.items()),
        *(_build_secret_variable(name, deployment.secret) for name in process.secrets),
        *(_build_secret_variable(name, pod_name) for name in process.private_env),
    ]
    if process.is_built_in:
        _add_aws_settings(container, deployment.secret)
    return container


def _add_aws_settings(container: Any, secret: str) -> None:
    """Refer to each as an optional key of `secret`, unless the task sets that variable itself."""
    variables = {variable.name: variable for variable in container.env}
    prefix = SOURCE_PREFIX if (variables[STORE_VARIABLE].value or "").startswith("s3://") else ""
    for name in AWS_VARIABLES:
        setting = variables.get(name) or _build_secret_variable(name, secret, optional=True)
        if prefix + name not in variables:
            container.env.append(
                k8s.V1EnvVar(name=prefix + name, value=setting.value, value_from=setting.value_from)
            )


def _remove_store_access(container: Any, template: dict[str, Any]) -> None:
    variables = {variable["name"] for variable in template["env"]}
    secret_names = {source["secretRef"]["name"] for source in template.get("envFrom", [])}
    container.env = [variable for variable in container.env if variable.name not in variables]
    container.env_from = [
        source
        for source in container.env_from or []
        if not (source.secret_ref and source.secret_ref.name in secret_names)
    ]
    container.volume_mounts = [mount for mount in container.volume_mounts if mount.name != "store"]


def _build_secret_variable(name: str, secret: str, optional: bool | None = None) -> Any:
    selector = k8s.V1SecretKeySelector(name=secret, key=name, optional=optional)
    return k8s.V1EnvVar(name=name, value_from=k8s.V1EnvVarSource(secret_key_ref=selector))


def _escape_variables(text: str) -> str:
    """Escape each `$`. Kubernetes would expand `$(NAME)`, and converts `$$` back to `$`."""
    return text.replace("$", "$$")
