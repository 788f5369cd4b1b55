"""Creates the Kubernetes API client of a pod."""

import ssl
from pathlib import Path

from kubernetes.client import ApiClient, Configuration, CoreV1Api
from kubernetes.config.incluster_config import InClusterConfigLoader

SERVICE_ACCOUNT_DIRECTORY = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def create_client() -> CoreV1Api:
    """Return a client that authenticates as the pod's service account, and reloads its rotated token.

    It verifies the API server's certificate chain and host name, and ignores the proxy variables.

    Raises:
        kubernetes.config.ConfigException: The process is not in a pod that has a service account token.
    """
    configuration = Configuration()
    configuration.proxy = None
    token_file, ca_file = (str(SERVICE_ACCOUNT_DIRECTORY / name) for name in ("token", "ca.crt"))
    InClusterConfigLoader(token_file, ca_file).load_and_set(configuration)

    context = ssl.create_default_context(cafile=ca_file)
    # The CAs of older clusters have no subject key identifier, which the strict check requires.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    api_client = ApiClient(configuration)
    # `Configuration` has no setting for an SSL context.
    api_client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = context
    return CoreV1Api(api_client)
