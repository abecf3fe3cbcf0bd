"""The commands in docs/vsphere.md and docs/extender.md."""

import base64
import re
import shlex

from bursar._vsphere.settings import Settings
from tests.support import ROOT


def _run_commands(kube, page):
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line)
            assert program == "kubectl"
            kube.kubectl(*(ROOT / each if each.startswith("manifests/") else each for each in arguments))


def test_the_vsphere_commands_give_the_deployment_its_settings(kube, tmp_path):
    _run_commands(kube, "vsphere.md")
    spec = kube.get("deployments", "bursar", "bursar-system")["spec"]["template"]["spec"]
    [container] = spec["containers"]
    directory = next(each["value"] for each in container["env"] if each["name"] == "BURSAR_VSPHERE_SECRET_DIR")
    volume = next(each["name"] for each in container["volumeMounts"] if each["mountPath"] == directory)
    secret = next(each["secret"]["secretName"] for each in spec["volumes"] if each["name"] == volume)
    for key, value in kube.get("secrets", secret, "bursar-system")["data"].items():
        (tmp_path / key).write_bytes(base64.b64decode(value))
    assert Settings.load({"BURSAR_VSPHERE_SECRET_DIR": str(tmp_path)}).host == "vcenter.example.com"


def test_the_extender_commands_install_the_server_and_a_policy(kube):
    _run_commands(kube, "extender.md")
    assert kube.exists("deployments", "bursar-extender", "bursar-system")
    assert kube.get("schedulingpolicies", "shared-gpus")["spec"]["extenders"][0]["bindVerb"] == "bind"
