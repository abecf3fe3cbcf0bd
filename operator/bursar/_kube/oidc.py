"""A kubeconfig's auth-provider `oidc`. The client library refreshes its tokens, and they are saved as kubectl does."""

import logging
import os
import shutil
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml

from bursar._kube.objects import Json

log = logging.getLogger("bursar")

_TOKENS = ("id-token", "refresh-token")


class _Dumper(yaml.SafeDumper):
    """Quotes all text: kubectl would read some that PyYAML leaves bare, such as 089 or 1e5, as numbers."""


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar(dumper.DEFAULT_SCALAR_TAG, text, '"'))


def fill_in_defaults(config: Json) -> None:
    """kubectl's. Without them the library refuses a public client, and takes any server for the issuer."""
    config.setdefault("client-secret", "")
    config.setdefault("idp-certificate-authority", ssl.get_default_verify_paths().cafile)


def token_saver(config: Json, path: str, user_name: str) -> Callable[[], None]:
    """To call after a refresh. An issuer may take a refresh token only once, so kubectl needs the new one."""
    old_token = config.get("id-token")

    def save() -> None:
        if config["id-token"] == old_token:
            return
        try:
            file = Path(path).resolve()
            kubeconfig = yaml.safe_load(file.read_bytes())  # Again, since logging in has edited the copy in memory.
            user = next(each["user"] for each in kubeconfig["users"] if each["name"] == user_name)
            user["auth-provider"]["config"].update({key: config[key] for key in _TOKENS})
            _replace(file, yaml.dump(kubeconfig, Dumper=_Dumper, sort_keys=False))
        except OSError as error:
            log.warning("Cannot save the refreshed tokens in %s, so you may have to log in again: %s", path, error)

    return save


def _replace(file: Path, text: str) -> None:
    """Whole or not at all, since the file holds other credentials too."""
    if not os.access(file, os.W_OK):
        raise PermissionError("it is read-only")
    with tempfile.TemporaryDirectory(dir=file.parent) as private:
        new = Path(private, file.name)
        new.write_text(text, encoding="utf-8")
        shutil.copymode(file, new)
        if (owner := file.stat()).st_uid != new.stat().st_uid:  # Under sudo.
            shutil.chown(new, owner.st_uid, owner.st_gid)
        new.replace(file)
