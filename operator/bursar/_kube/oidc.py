"""A kubeconfig's auth-provider `oidc`. The client library refreshes its tokens, and they are saved as kubectl does."""

import logging
import ssl
from collections.abc import Callable

from bursar._kube.objects import Json

log = logging.getLogger("bursar")

_TOKENS = ("id-token", "refresh-token")


def fill_in_defaults(config: Json) -> None:
    """kubectl's. Without them the library refuses a public client, and takes any server for the issuer."""
    config.setdefault("client-secret", "")
    config.setdefault("idp-certificate-authority", ssl.get_default_verify_paths().cafile)


def token_saver(config: Json, path: str, user_name: str) -> Callable[[], None]:
    """To call after a refresh. An issuer may take a refresh token only once, so kubectl needs the new one."""
    from kubernetes.config.kube_config import KubeConfigMerger

    old_token = config.get("id-token")

    def save() -> None:
        if config["id-token"] == old_token:
            return
        try:
            file = KubeConfigMerger(path)  # Read again, since logging in has edited the copy in memory.
            user = file.config["users"].get_with_name(user_name)["user"]
            user["auth-provider"]["config"].value.update({key: config[key] for key in _TOKENS})
            file.save_changes()
        except OSError as error:
            log.warning("Cannot save the refreshed tokens in %s, so you may have to log in again: %s", path, error)

    return save
