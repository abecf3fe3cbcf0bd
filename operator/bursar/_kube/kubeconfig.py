"""Who bursar is to the cluster, by kubeconfig or ServiceAccount. What it cannot honour of an identity, it refuses."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from bursar._errors import BursarError
from bursar._kube import oidc
from bursar._kube.exec_plugin import run_plugin
from bursar._kube.objects import Json

_USER_FIELDS = {
    *("client-certificate", "client-certificate-data", "client-key", "client-key-data", "token", "tokenFile"),
    *("username", "password", "auth-provider", "exec", "extensions", "as", "as-uid", "as-groups", "as-user-extra"),
}
_PLUGIN_FOR_REMOVED_PROVIDER = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}

_logins: dict[str, "Login"] = {}
"""By what the kubeconfig says, so that a command with several steps runs an exec plugin, and its prompts, once."""


class Login(NamedTuple):
    configuration: Any
    """The client library's."""
    proxy_url: str | None = None
    context: str | None = None
    impersonation: tuple[tuple[str, str], ...] = ()
    """Headers."""
    expires: float = math.inf
    """When an exec plugin's credential ends, in seconds since the epoch."""


def log_in(kubeconfig: str | None, context: str | None, *, afresh: bool = False) -> Login:
    from kubernetes import client, config  # Slow to import, and commands on a snapshot never need it.

    configuration = client.Configuration()
    if (path := _find(kubeconfig)) is None:
        with _blaming("the ServiceAccount's credentials"):
            config.load_incluster_config(configuration)
        return Login(configuration)
    with _blaming(f"the kubeconfig {path}"):
        merged, chosen = _read(path, context)
        cluster = merged["clusters"].get_with_name(chosen["context"]["cluster"])["cluster"].value
        entry = merged["users"].get_with_name(name) if (name := chosen["context"].get("user")) else None
        user: Json = (entry.value.get("user") if entry else None) or {}
        for key in [key for key, value in user.items() if not value or (key == "token" and user.get("tokenFile"))]:
            del user[key]  # kubectl takes an empty field for none, and prefers a token's file to the token.
        _check(user)
        identity = repr((path, chosen, cluster, user))
        if identity in _logins and _logins[identity].expires > time.time() and not afresh:
            return _logins[identity]
        expires = math.inf
        if (plugin := user.pop("exec", None)) and user.keys().isdisjoint(("token", "tokenFile")):
            credential = run_plugin(plugin, cluster, Path(entry.path).parent if entry else Path())
            user.update(credential.as_user())
            expires = credential.expires
        save = None
        if entry and (provider := user.get("auth-provider", {}).get("config")):
            oidc.fill_in_defaults(provider)
            save = oidc.token_saver(provider, entry.path, name)
        loader = config.kube_config.KubeConfigLoader(
            merged, chosen["name"], config_base_path=None, config_persister=save
        )
        loader.load_and_set(configuration)
        if "auth-provider" in user and not configuration.api_key:
            raise BursarError("its auth-provider gave no token; use an exec plugin")
        login = Login(configuration, cluster.get("proxy-url"), chosen["name"], _impersonation(user), expires)
        _logins[identity] = login
        return login


def context_namespace(kubeconfig: str | None, context: str | None) -> str:
    """The namespace that kubectl would use when given none."""
    if (path := _find(kubeconfig)) is None:
        return "default"
    with _blaming(f"the kubeconfig {path}"):
        return str(_read(path, context)[1]["context"].get("namespace") or "default")


def _find(kubeconfig: str | None) -> str | None:
    """None in a pod that has no kubeconfig."""
    path = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    if _files(path):
        return path
    if kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise BursarError(f"no kubeconfig at {path}; set KUBECONFIG or pass --kubeconfig")
    return None


def _files(path: str) -> list[Path]:
    """Those that exist, of a list such as KUBECONFIG's."""
    return [file for part in path.split(os.pathsep) if (file := Path(part).expanduser()).is_file()]


def _read(path: str, context: str | None) -> tuple[Any, Json]:
    from kubernetes.config.kube_config import KubeConfigMerger

    # kubectl passes over an empty file, and takes the first current context. The library does neither.
    merger = KubeConfigMerger(os.pathsep.join(str(file) for file in _files(path) if file.stat().st_size))
    if (merged := merger.config) is None:
        raise BursarError("it is empty")
    current = (each.get("current-context") for each in merger.config_files.values())
    if not (context := context or next(filter(None, current), None)):
        raise BursarError("it has no current-context; set one with `kubectl config use-context`, or pass --context")
    for section in ("clusters", "contexts", "users"):
        for entry in merged.value[section]:
            entry.name = f"{section}/{entry['name']}"  # The library's errors would quote all of it, with its secrets.
    return merged, merged["contexts"].get_with_name(context).value


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The loader lets YAML, key and file errors through as they are.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise BursarError(f"cannot use {source}: {cause}") from error


def _check(user: Json) -> None:
    """The library passes over what it does not know, and would go on as whoever the other fields make it."""
    if unknown := user.keys() - _USER_FIELDS:
        raise BursarError(f"bursar cannot honour its user's field {min(unknown)!r}")
    provider = user["auth-provider"].get("name") if "auth-provider" in user else "oidc"
    if plugin := _PLUGIN_FOR_REMOVED_PROVIDER.get(provider):
        raise BursarError(f"Kubernetes 1.26 removed the auth-provider {provider!r}; use the exec plugin {plugin}")
    if provider != "oidc":
        raise BursarError(f"bursar cannot honour the auth-provider {provider!r}; use an exec plugin")
    if ("username" in user) != ("password" in user):
        raise BursarError("its user needs both a username and a password, or neither")
    if "username" in user and not user.keys().isdisjoint(("token", "tokenFile", "exec", "auth-provider")):
        raise BursarError("its user has a password and another way to log in; keep one")
    if "as" not in user and (given := user.keys() & {"as-uid", "as-groups", "as-user-extra"}):
        raise BursarError(f"its user has {min(given)} without `as`")


def _impersonation(user: Json) -> tuple[tuple[str, str], ...]:
    lists = {"Impersonate-Group": user.get("as-groups", [])}
    lists |= {f"Impersonate-Extra-{quote(key, safe='')}": each for key, each in user.get("as-user-extra", {}).items()}
    singles = {"Impersonate-User": "as", "Impersonate-Uid": "as-uid"}
    lists |= {header: [user[key]] for header, key in singles.items() if key in user}
    if not all(isinstance(each, list) for each in lists.values()):
        raise BursarError("as-groups, and each value of as-user-extra, must be a list")
    headers = [(header, value) for header, values in lists.items() for value in values]
    if not all(isinstance(value, str) and value.isprintable() for _, value in headers):
        raise BursarError("the values of `as`, as-uid, as-groups and as-user-extra must be text on one line")
    return tuple(headers)
