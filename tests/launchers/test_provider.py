"""KubernetesLauncher replaces some methods of the provider's operator, and depends on others.

When this fails after an upgrade, read what changed in that method, adapt launchers/kubernetes/launcher.py,
run `make smoke chaos`, and update the checksum.
"""

import inspect
import os
from zlib import crc32

import pytest

REVIEWED_CHECKSUMS = {
    "execute_sync": "6cad83dd",
    "build_pod_request_obj": "8fcae5b6",
    "get_or_create_pod": "0e1dc126",
    "invoke_defer_method": "4e0ce343",
    "trigger_reentry": "f582881d",
    "patch_already_checked": "4642b2d3",
    "on_kill": "fba519b9",
    "_set_name": "ba427fb2",
}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    os.environ.setdefault("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

    return KubernetesPodOperator


@pytest.mark.parametrize("method", REVIEWED_CHECKSUMS)
def test_the_provider_has_not_changed(provider, method):
    source = inspect.getsource(getattr(provider, method))
    assert f"{crc32(source.encode()):08x}" == REVIEWED_CHECKSUMS[method]
