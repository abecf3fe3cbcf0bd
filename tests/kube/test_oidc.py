"""A kubeconfig's auth-provider `oidc`, against an issuer that takes each refresh token only once."""

import base64
import http.server
import json
import os
import ssl
import subprocess
import sys
import threading
import time
from urllib.parse import parse_qs

import pytest
import trustme
import yaml

from bursar._errors import BursarError
from bursar._kube.kubeconfig import log_in
from bursar._sandbox.programs import kubernetes_program


def id_token(seconds_left):
    claims = json.dumps({"exp": int(time.time()) + seconds_left}).encode().ljust(31)
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class Issuer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.was_asked = True
        self.answer(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        tokens = self.server.tokens
        if form["refresh_token"] != [tokens["refresh-token"]]:
            self.answer(400, {"error": "invalid_grant"})
            return
        tokens |= {"id-token": id_token(3600), "refresh-token": tokens["refresh-token"] + "+"}
        self.answer(
            200, {"access_token": "a", "id_token": tokens["id-token"], "refresh_token": tokens["refresh-token"]}
        )

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def issuer(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with http.server.HTTPServer(("127.0.0.1", 0), Issuer) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.server_port}"
        server.tokens = {"id-token": id_token(-60), "refresh-token": "first"}
        server.was_asked = False
        server.authority = str(tmp_path / "ca.crt")
        authority.cert_pem.write_to_path(server.authority)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def users(issuer, without=""):
    config = {"idp-issuer-url": issuer.url, "idp-certificate-authority": issuer.authority}
    config |= {"client-id": "kubectl", "client-secret": "s"} | issuer.tokens
    config.pop(without, None)
    own = {"token": "", "auth-provider": {"name": "oidc", "config": config}}
    return {"users": [{"name": "other", "user": {"token": "t"}}, {"name": "me", "user": own}]}


@pytest.fixture
def path(tmp_path):
    """Of two files. The users are in the second, which is a link."""
    cluster = {"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}
    context = {"name": "c", "context": {"cluster": "c", "user": "me"}}
    (tmp_path / "main").write_text(json.dumps({"clusters": [cluster], "contexts": [context], "current-context": "c"}))
    (tmp_path / "users").touch(0o600)
    (tmp_path / "link").symlink_to("users")
    return f"{tmp_path / 'main'}{os.pathsep}{tmp_path / 'link'}"


def bearer(path):
    return log_in(path, None, afresh=True).configuration.get_api_key_with_prefix("BearerToken").removeprefix("Bearer ")


@pytest.mark.parametrize("without", ["", "client-secret", "idp-certificate-authority"])
def test_refreshed_tokens_are_saved_and_nothing_else_changes(issuer, path, tmp_path, monkeypatch, without):
    monkeypatch.setenv("SSL_CERT_FILE", issuer.authority)
    (tmp_path / "users").write_text(json.dumps(users(issuer, without)))
    main = (tmp_path / "main").read_text()
    assert [bearer(path), bearer(path)] == [issuer.tokens["id-token"]] * 2
    assert issuer.tokens["refresh-token"] == "first+"
    assert yaml.safe_load((tmp_path / "users").read_text()) == users(issuer, without)
    assert (tmp_path / "users").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "main").read_text() == main


def test_a_token_that_is_still_good_leaves_the_file_as_it_is(issuer, path, tmp_path):
    issuer.tokens["id-token"] = id_token(3600)
    text = f"# mine\n{json.dumps(users(issuer))}"
    (tmp_path / "users").write_text(text)
    assert bearer(path) == issuer.tokens["id-token"]
    assert (tmp_path / "users").read_text() == text


def test_a_refresh_token_that_is_refused_is_named(issuer, path, tmp_path):
    (tmp_path / "users").write_text(json.dumps(users(issuer)))
    issuer.tokens["refresh-token"] = "another"
    with pytest.raises(BursarError, match="invalid_grant"):
        bearer(path)


def test_a_missing_field_is_named_without_the_secrets_beside_it(issuer, path, tmp_path):
    (tmp_path / "users").write_text(json.dumps(users(issuer, "client-id")))
    with pytest.raises(BursarError, match=r"key client-id in users/me/user/auth-provider/config$"):
        bearer(path)


def test_an_issuer_that_is_not_trusted_is_asked_nothing(issuer, path, tmp_path):
    (tmp_path / "users").write_text(json.dumps(users(issuer, "idp-certificate-authority")))
    with pytest.raises(BursarError, match="certificate verify failed"):
        bearer(path)
    assert not issuer.was_asked


def test_a_save_that_fails_halfway_leaves_the_file_whole(issuer, path, tmp_path):
    text = json.dumps(users(issuer))
    (tmp_path / "users").write_text(text)
    files = sorted(tmp_path.iterdir())
    # The limit on a file's size stands in for a full disk.
    script = (
        "import resource, sys; from bursar._kube.kubeconfig import log_in;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); print(log_in(sys.argv[1], None).configuration.api_key)"
    )
    ended = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True, check=True)
    assert issuer.tokens["id-token"] in ended.stdout
    assert "Cannot save the refreshed tokens" in ended.stderr
    assert ((tmp_path / "users").read_text(), sorted(tmp_path.iterdir())) == (text, files)


@pytest.mark.cluster
def test_kubectl_reads_the_saved_file_as_it_did(issuer, path, tmp_path):
    def others_arguments():
        view = [kubernetes_program("kubectl"), "config", "view", "--kubeconfig", tmp_path / "link", "-o", "json"]
        return json.loads(subprocess.check_output(view))["users"][-1]["user"]["exec"]["args"]

    arguments = ["089123456789", "1e5", "0o17", "y", "é"]
    config = users(issuer)
    config["users"][0]["user"] = {"exec": {"command": "login", "args": arguments}}
    (tmp_path / "users").write_text(json.dumps(config))
    bearer(path)
    assert "first+" in (tmp_path / "users").read_text()
    assert others_arguments() == arguments
