"""A kubeconfig's exec plugin, run as kubectl runs it. The client library hides its errors and its prompts."""

import base64
import json
import math
import os
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from bursar._errors import BursarError
from bursar._kube.objects import Json

_SECONDS_WITH_NO_TERMINAL = 300


class ExecCredential(NamedTuple):
    user: Json
    """As the fields of a kubeconfig's user."""
    expires: float
    """Seconds since the epoch."""


def run_plugin(config: Json, cluster: Json, folder: Path) -> ExecCredential:
    """`folder` holds the kubeconfig. The plugin's standard error is the user's."""
    command, mode = config["command"], config.get("interactiveMode") or "IfAvailable"
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise BursarError(f"the exec plugin {command} has interactiveMode Always, and there is no terminal")
    spec: Json = {"interactive": interactive}
    if config.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = cluster | {"config": extensions.get("client.authentication.k8s.io/exec")}
    environment = os.environ | {each["name"]: each["value"] for each in config.get("env") or ()}
    request = {"apiVersion": config["apiVersion"], "kind": "ExecCredential", "spec": spec}
    program = shutil.which(folder / command if os.sep in command else command, path=environment.get("PATH"))
    if program is None:
        raise BursarError(f"the exec plugin {command} is not installed. {config.get('installHint') or ''}".strip())
    try:
        done = subprocess.run(
            [program, *(config.get("args") or ())],
            env=environment | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=None if interactive else _SECONDS_WITH_NO_TERMINAL,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise BursarError(f"the exec plugin {command} did not finish in {_SECONDS_WITH_NO_TERMINAL} s") from error
    if done.returncode:
        raise BursarError(f"the exec plugin {command} failed with exit status {done.returncode}")
    try:
        return _credential(json.loads(done.stdout)["status"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BursarError(f"the exec plugin {command} printed no token, and no certificate with its key") from error


def _credential(status: Json) -> ExecCredential:
    user = {"token": status["token"]} if status.get("token") else {}
    if status.get("clientCertificateData") or not user:
        for field, key in (("client-certificate-data", "clientCertificateData"), ("client-key-data", "clientKeyData")):
            user[field] = base64.b64encode(status[key].encode()).decode()
    expires = status.get("expirationTimestamp")
    return ExecCredential(user, datetime.fromisoformat(expires).timestamp() if expires else math.inf)
