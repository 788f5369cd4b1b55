"""The external services that production needs: a registry, a git host and an S3 bucket."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx

from podsteps.deploy import kubectl
from podsteps.local.postgres import find_free_port
from podsteps.testing import wait_until
from podsteps.testing.cluster import load_image

NAMESPACE = "external"


@contextmanager
def run_registry(directory):
    executable = shutil.which("docker-registry") or shutil.which("registry")
    assert executable, "Install a registry server, such as Debian's docker-registry."
    address = f"127.0.0.1:{find_free_port()}"
    storage = {"filesystem": {"rootdirectory": str(directory)}}
    (directory / "config").write_text(
        json.dumps({"version": "0.1", "storage": storage, "http": {"addr": address}})
    )

    def is_ready():
        with suppress(httpx.TransportError):
            return http.get("").is_success

    with (
        (directory / "log").open("w") as log,
        httpx.Client(base_url=f"http://{address}/v2/", trust_env=False) as http,
        subprocess.Popen([executable, "serve", directory / "config"], stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(is_ready, timeout=60)
            yield SimpleNamespace(address=address, http=http, log=directory / "log")
        finally:
            server.terminate()
    shutil.rmtree(directory)
    list_command = ["docker", "images", "--format={{.Repository}}:{{.Tag}}", f"{address}/team/*"]
    if tags := subprocess.check_output(list_command, text=True).split():
        subprocess.run(["docker", "rmi", *tags], capture_output=True)


@contextmanager
def run_git_host_and_bucket():
    """Run both services in one pod, in a separate namespace."""

    def run_kubectl(*arguments):
        return kubectl.run(*arguments, namespace=NAMESPACE)

    def read_file(name):
        return run_kubectl("exec", "host", "--", "cat", name)

    def send_s3_request(method, **parameters):
        with kubectl.forward_port("host", 9000, NAMESPACE) as port:
            url = f"http://127.0.0.1:{port}/bucket"
            return httpx.request(
                method, url, params=parameters, trust_env=False, timeout=60
            ).raise_for_status()

    def list_keys(prefix):
        return re.findall("<Key>([^<]*[^</])</Key>", send_s3_request("GET", prefix=prefix).text)

    directory = Path(__file__).with_name("external")
    image = load_image("podsteps-external", (directory / "Dockerfile").read_text(), directory)
    run_kubectl("delete", "namespace", NAMESPACE, "--ignore-not-found")
    run_kubectl("create", "namespace", NAMESPACE)
    try:
        run_kubectl("run", "host", f"--image={image}")
        run_kubectl("expose", "pod", "host", "--port=2222,9000")
        run_kubectl("wait", "--for=condition=Ready", "--timeout=5m", "pod/host")
        wait_until(lambda: "Running on" in run_kubectl("logs", "host"))
        send_s3_request("PUT")
        kubectl_command = " ".join(kubectl.build_command(NAMESPACE))
        yield SimpleNamespace(
            push_url=f"ext::{kubectl_command} exec --stdin host -- git %s project.git",
            repo=f"ssh://git@host.{NAMESPACE}:2222/home/git/project.git",
            known_hosts=f"[host.{NAMESPACE}]:2222 {read_file('host-key.pub')}",
            deploy_key=read_file("deploy-key"),
            # With a shorter host name, moto would parse `host` as the bucket name.
            endpoint=f"http://host.{NAMESPACE}.svc.cluster.local:9000",
            list_keys=list_keys,
        )
    finally:
        run_kubectl("delete", "namespace", NAMESPACE, "--wait=false")
