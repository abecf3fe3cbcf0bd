"""Who bursar is to the real API server, and how it gets there."""

import asyncio
import contextlib
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import trustme
import yaml

from bursar._errors import BursarError
from bursar._kube.client import Client, with_client
from bursar._kube.credentials import Credentials
from bursar._kube.kubeconfig import log_in
from bursar._sandbox.process import free_port
from bursar._sandbox.programs import kubernetes_program
from tests.support import node

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.fixture
def kubeconfig(kube, tmp_path):
    def write(user=None, cluster=None):
        config = yaml.safe_load(kube.kubeconfig.read_text())
        config["users"][0]["user"] |= user or {}
        config["clusters"][0]["cluster"] |= cluster or {}
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


async def who_is(client):
    return (await client.request("POST", REVIEWS, {}))["status"]["userInfo"]


def plugin(code, **fields):
    config = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", code]}
    return {"token": "", "exec": config | fields}


def test_impersonation_is_honoured(kube, kubeconfig, bursar):
    path = kubeconfig({"as": "eve", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["1", "2"]}})
    found = with_client(path, None, who_is)
    assert (found["username"], found["uid"], found["groups"][:2]) == ("eve", "7", ["a", "b"])
    assert found["extra"] == {"x.io/y": ["1", "2"]}
    kube.create(node("a"))
    assert 'User "eve" cannot patch' in bursar("prices", "set", "a", "1", "--kubeconfig", path, status=1).stderr


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"as-groups": ["a"]}, "without `as`"),
        ({"as": "eve", "as-groups": "a"}, "must be a list"),
        ({"as": "eve\nx: y"}, "on one line"),
        ({"act-as": "eve"}, "cannot honour its user's field 'act-as'"),
        ({"auth-provider": {"name": "azure"}}, "removed the auth-provider 'azure'; use the exec plugin kubelogin"),
        ({"auth-provider": {"name": "gcp"}}, "use the exec plugin gke-gcloud-auth-plugin"),
        ({"auth-provider": {"name": "other"}}, "cannot honour the auth-provider 'other'"),
        ({"username": "eve", "password": "x"}, "keep one"),
        (plugin("", interactiveMode="Always"), "no terminal"),
        (plugin("print('{}')"), "printed no token"),
        (plugin("""print('{"status": {"token": "t", "clientCertificateData": "c"}}')"""), "with its key"),
        (plugin("", command="no-such-plugin", installHint="Ask for it."), "not installed. Ask for it."),
    ],
)
def test_identity_that_cannot_be_honoured_is_refused(kubeconfig, user, cause):
    with pytest.raises(BursarError, match=cause):
        Credentials(kubeconfig(user))


def test_exec_plugins_words_reach_the_user(kubeconfig, bursar):
    path = kubeconfig(plugin("import sys; sys.exit('Your session has ended.')"))
    printed = bursar("status", "--kubeconfig", path, status=1).stderr
    assert ("Your session has ended." in printed, "exit status 1" in printed) == (True, True)


def test_a_command_with_several_steps_runs_the_exec_plugin_once(kube, kubeconfig, bursar, tmp_path):
    ran, output = tmp_path / "ran", json.dumps({"status": {"token": kube.control_plane.token}})
    path = kubeconfig(plugin(f"open({str(ran)!r}, 'a').write('x'); print({output!r})"))
    kube.create(node("a"))
    bursar("prices", "randomize", "--kubeconfig", path)  # It lists the nodes, and then connects again to edit them.
    assert ran.read_text() == "x"


def test_an_expired_credential_is_not_used_again(kubeconfig, tmp_path):
    ran = tmp_path / "ran"
    output = json.dumps({"status": {"token": "short-lived", "expirationTimestamp": "2020-01-01T00:00:00Z"}})
    path = kubeconfig(plugin(f"open({str(ran)!r}, 'a').write('x'); print({output!r})"))
    log_in(path, None)
    log_in(path, None)
    assert ran.read_text() == "xx"


def test_an_exec_plugin_may_give_a_certificate(kube, kubeconfig):
    issued = trustme.CA().issue_cert("eve")
    certificate, key = issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()
    output = json.dumps({"status": {"clientCertificateData": certificate, "clientKeyData": key}})
    configuration = log_in(kubeconfig(plugin(f"print({output!r})")), None).configuration
    assert [Path(each).read_text() for each in (configuration.cert_file, configuration.key_file)] == [certificate, key]


def test_requests_go_on_while_an_exec_plugin_renews_the_token(kube, kubeconfig, tmp_path):
    status = {"token": kube.control_plane.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}
    ran, free = tmp_path / "ran", tmp_path / "free"
    code = f"import os, time\nopen({str(ran)!r}, 'a').write('x')\n"
    code += f"while not os.path.exists({str(free)!r}): time.sleep(.02)\n"
    free.touch()
    credentials = Credentials(kubeconfig(plugin(code + f"print({json.dumps({'status': status})!r})")))
    free.unlink()

    async def work():
        async with Client(credentials) as client, asyncio.timeout(30):
            try:
                while ran.read_text() != "xx":
                    await who_is(client)
                return await who_is(client)
            finally:
                free.touch()

    assert asyncio.run(work())["username"] == "admin"


@pytest.fixture
def socks_proxy(control_plane):
    """It leads to the test's API server, whatever it is asked."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            for answer in (b"\5\0", b"\5\0\0\1" + bytes(6)):
                self.request.recv(512)
                self.request.sendall(answer)
            server.used = True
            with socket.create_connection(("127.0.0.1", control_plane.port)) as far, contextlib.suppress(OSError):
                while data := (source := select.select([far, self.request], [], [])[0][0]).recv(65536):
                    (self.request if source is far else far).sendall(data)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads, server.used = True, False
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_proxies_are_chosen_as_kubectl_chooses_them(kubeconfig, socks_proxy, monkeypatch):
    closed = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("https_proxy", f"http://{closed}")
    monkeypatch.setenv("no_proxy", "example.com")
    with pytest.raises(BursarError, match="cannot connect to the proxy"):
        with_client(kubeconfig(), None, who_is)
    monkeypatch.setenv("no_proxy", "example.com,127.0.0.0/8")
    assert with_client(kubeconfig(), None, who_is)["username"] == "admin"
    path = kubeconfig(cluster={"proxy-url": f"socks5://127.0.0.1:{socks_proxy.server_address[1]}"})
    assert (with_client(path, None, who_is)["username"], socks_proxy.used) == ("admin", True)
    with pytest.raises(BursarError, match="the socks5 proxy failed"):
        with_client(kubeconfig(cluster={"proxy-url": f"socks5://{closed}"}), None, who_is)


def with_context(name, current):
    cluster = {"name": name, "cluster": {"server": f"http://{name}.invalid"}}
    context = {"name": name, "context": {"cluster": name}}
    return json.dumps({"clusters": [cluster], "contexts": [context], "current-context": current})


def merged(tmp_path, texts):
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
    return os.pathsep.join(str(tmp_path / str(number)) for number in range(len(texts) + 1))  # The last is missing.


@pytest.mark.parametrize(
    "texts",
    [
        pytest.param([with_context("a", "a"), with_context("b", "b")], id="two"),
        pytest.param([with_context("a", "a"), with_context("b", "")], id="none in the last"),
        pytest.param([with_context("b", ""), with_context("a", "a")], id="none in the first"),
        pytest.param(["", with_context("a", "a"), ""], id="empty files"),
    ],
)
@pytest.mark.cluster
def test_of_several_files_the_current_context_is_kubectls(tmp_path, texts):
    path = merged(tmp_path, texts)
    kubectl = [kubernetes_program("kubectl"), "config", "current-context"]
    assert subprocess.check_output(kubectl, env={"KUBECONFIG": path}, text=True) == "a\n"
    assert log_in(path, None).configuration.host == "http://a.invalid"


@pytest.mark.parametrize(("text", "cause"), [("", "it is empty"), (with_context("a", ""), "no current-context")])
def test_a_kubeconfig_that_names_no_context_is_refused(tmp_path, text, cause):
    with pytest.raises(BursarError, match=cause):
        log_in(merged(tmp_path, [text]), None)
