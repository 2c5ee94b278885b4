"""examples/kubernetes: valid for Kubernetes, at one with itself, and a worker when its command line is run."""

import copy
import re
from pathlib import Path

import kubernetes_validate
import pytest
import requests
import yaml

from tests.support.compare import row_differences
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.postgres import PASSWORD

FILES = (Path(__file__).parents[2] / "examples" / "kubernetes").iterdir()
MANIFESTS = {each["kind"]: each for each in (yaml.safe_load(file.read_text()) for file in FILES)}
POD = MANIFESTS["Deployment"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
TOKEN = "the-admins-own-token"


@pytest.mark.parametrize("kubernetes", ["1.30", "1.37"])
def test_manifests_match_the_schemas(kubernetes):
    assert MANIFESTS.keys() == {"ConfigMap", "Deployment", "PodDisruptionBudget", "Service"}
    for manifest in MANIFESTS.values():
        assert kubernetes_validate.validate(manifest, kubernetes, strict=True) == kubernetes

    misspelt = copy.deepcopy(MANIFESTS["Deployment"])
    misspelt["spec"]["template"]["spec"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, kubernetes, strict=True)


def test_manifests_refer_to_one_another():
    labels = POD["metadata"]["labels"]
    assert MANIFESTS["Service"]["spec"]["selector"] == labels
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert MANIFESTS[kind]["spec"]["selector"]["matchLabels"] == labels
    volumes = {each["name"]: each for each in POD["spec"]["volumes"]}
    assert volumes.keys() == {each["name"] for each in CONTAINER["volumeMounts"]}
    assert volumes["pipelines"]["configMap"]["name"] == MANIFESTS["ConfigMap"]["metadata"]["name"]
    (port,) = CONTAINER["ports"]
    assert f"--listen=0.0.0.0:{port['containerPort']}" in CONTAINER["args"]
    assert MANIFESTS["Service"]["spec"]["ports"][0]["targetPort"] == port["name"]


def test_the_container_replicates_and_answers_its_probes(shop, source, target, tailrace, cluster):
    """Only the mounts, the servers and the port are others. The test's broker takes no login, so it is sent none."""
    mounts = {each["name"]: each["mountPath"] for each in CONTAINER["volumeMounts"]}
    folders = {name: tailrace.folder / f"volume-{name}" for name in mounts}
    stand_ins = {mounts[name]: str(folder) for name, folder in folders.items()} | {
        "$(POD_NAME)": "tailrace-7d4b9c6f5-x2x7q",
        "0.0.0.0:8083": "127.0.0.1:0",
        "kafka.example.com:9093?": f"{cluster.url.removeprefix('kafka://')}&security.protocol=plaintext&",
        "cdc:": f"{source.role}:",
        "app:": f"{target.role}:",
        "db.example.com/shop": source.url().partition("@")[2],
        "reports.example.com/reports": target.url().partition("@")[2],
    }

    def here(text: str) -> str:
        text = re.sub("|".join(map(re.escape, stand_ins)), lambda found: stand_ins[found[0]], text)
        assert "example.com" not in text
        assert "0.0.0.0" not in text
        return text

    for folder in folders.values():
        folder.mkdir()
    for name, text in MANIFESTS["ConfigMap"]["data"].items():
        (folders["pipelines"] / name).write_text(here(text))
    for name, secret in {"token": TOKEN, "kafka": PASSWORD, "shop": PASSWORD, "reports": PASSWORD}.items():
        (folders["secrets"] / name).write_text(secret)

    run = tailrace.spawn(*map(here, CONTAINER["args"]))
    try:
        url = wait_for(lambda: run.expect_running() or re.search(r"http://127\.0\.0\.1:\d+", run.stderr), run.__repr__)[
            0
        ]
        with requests.Session() as http:
            http.trust_env = False
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                path = CONTAINER[probe]["httpGet"]["path"]
                wait_for(lambda path=path: http.get(url + path, timeout=DEADLINE_SECONDS).ok, path)
        wait_for(lambda: not row_differences(source.reader(), target.reader()), run.__repr__)
        run.stop()
    finally:
        run.kill()
