import socket
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from prometheus_client import CollectorRegistry

from cardwatch.errors import CardwatchError
from cardwatch.metrics.server import MetricsServer
from cardwatch.metrics.settings import MetricsSettings


def serve(**settings):
    return MetricsServer(CollectorRegistry(), MetricsSettings(**settings))


def get(server, path):
    try:
        with urlopen(f"http://127.0.0.1:{server.port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def test_it_is_healthy_from_the_start_and_ready_when_told():
    with serve(metrics_port=0) as server:
        assert get(server, "/healthz") == (200, "ok\n")
        assert get(server, "/readyz") == (503, "starting\n")
        server.set_ready()
        assert get(server, "/readyz") == (200, "ok\n")
        assert "cardwatch_ready 1.0" in get(server, "/metrics")[1]
        server.set_unready("restoring")
        assert get(server, "/readyz") == (503, "restoring\n")
        assert get(server, "/healthz") == (200, "ok\n")
        assert "cardwatch_ready 0.0" in get(server, "/metrics")[1]
        assert get(server, "/other")[0] == 404


def test_it_binds_to_loopback_and_two_processes_can_share_a_machine():
    with serve() as first, serve() as second:
        assert first.url == f"http://127.0.0.1:{first.port}/metrics"
        assert second.port != first.port


def test_a_chosen_port_that_is_taken_is_refused():
    with serve(metrics_port=0) as first, pytest.raises(CardwatchError, match=r"in use.*--metrics-port"):
        serve(metrics_port=first.port)


def test_a_stalled_client_does_not_hold_up_others():
    with serve(metrics_port=0) as server, socket.create_connection(("127.0.0.1", server.port)) as stalled:
        stalled.sendall(b"GET /met")
        assert get(server, "/healthz")[0] == 200
