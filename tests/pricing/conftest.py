import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from bursar._sandbox.programs import conda_program
from tests.support.in_process import bursar  # noqa: F401
from tests.support.prometheus import running_prometheus


@pytest.fixture
def serve():
    """Starts a loopback server. Set its `status`, `headers` and `body`; `requests` holds the headers that it got.

    `body` may be a function of the path, and may then give `(status, headers, body)`.
    """
    servers = []

    def start(body=b"", status=200, headers=None):
        state = SimpleNamespace(body=body, status=status, headers=headers or {}, requests=[], paths=[])

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                state.requests.append(self.headers)
                state.paths.append(self.path)
                reply = state.body(self.path) if callable(state.body) else state.body
                status, headers, body = reply if isinstance(reply, tuple) else (state.status, state.headers, reply)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.writelines([body] if isinstance(body, bytes) else body)

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        state.address = f"127.0.0.1:{servers[-1].server_port}"
        state.url = f"http://{state.address}"
        return state

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def prometheus(serve, tmp_path):
    """A real Prometheus that scrapes OpenCost's gauge: a costs 0.096, b has two series, and c is NaN."""
    exporter = serve(
        b'node_total_hourly_cost{node="a",instance_type="m5.large"} 0.096\n'
        b'node_total_hourly_cost{node="b",pod="old"} 0.4\n'
        b'node_total_hourly_cost{node="b",pod="new"} 0.5\n'
        b'node_total_hourly_cost{node="c"} NaN\n',
        headers={"Content-Type": "text/plain; version=0.0.4"},
    )
    job = {"job_name": "opencost", "scrape_interval": "500ms", "static_configs": [{"targets": [exporter.address]}]}
    scraped = "/api/v1/query?query=node_total_hourly_cost", b"0.096"
    with running_prometheus(conda_program("prometheus"), tmp_path, {"scrape_configs": [job]}, until=scraped) as server:
        yield server
