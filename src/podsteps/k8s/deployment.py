"""Reads the deployment's ConfigMap. The commands import this module, so it must not import `kubernetes`."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from podsteps.errors import PodstepsError
from podsteps.protocol import BUILT_IN_IMAGE

CONFIG_MAP_NAME = "podsteps"


@dataclass
class Deployment:
    """The ConfigMap of charts/podsteps. Each task reads it at its start, so a new image restarts nothing."""

    pod: dict[str, Any]  # The template of a step's pod.
    images: dict[str, str]  # The image reference for each step directory in images/.
    secret: str  # The name of the Secret that holds the steps' secrets.

    @classmethod
    def parse(cls, data: Mapping[str, str]) -> Self:
        """Parse the `data` field of the ConfigMap."""
        deployment = cls(**json.loads(data["deployment.json"]))
        # Kubernetes accepts a number as a quantity, such as `cpu: 1`, but the client's models do not.
        resources = deployment.pod["spec"]["containers"][0].get("resources", {})
        for key in resources.keys() & {"requests", "limits"}:
            resources[key] = {name: str(quantity) for name, quantity in (resources[key] or {}).items()}
        return deployment

    @classmethod
    def read(cls, client: Any, namespace: str, **request_options: Any) -> Self:
        """Read the ConfigMap in `namespace` with `client`, a `CoreV1Api`."""
        return cls.parse(
            client.read_namespaced_config_map(CONFIG_MAP_NAME, namespace, **request_options).data
        )

    def get_image(self, name: str) -> str:
        if name not in self.images:
            raise PodstepsError(f"The image {name!r} is not deployed. Run `podsteps images`, then Skaffold.")
        return self.images[name]

    def build_pod(self, name_prefix: str, command: Sequence[str]) -> dict[str, Any]:
        """Return the manifest of a pod that runs `command` in the built-in image, with a step's access."""
        pod = deepcopy(self.pod)
        pod["metadata"]["generateName"] = name_prefix
        pod["spec"]["restartPolicy"] = "Never"
        pod["spec"]["containers"][0] |= {
            "image": self.get_image(BUILT_IN_IMAGE),
            # Kubernetes would expand $(NAME).
            "command": [argument.replace("$", "$$") for argument in command],
        }
        return pod
