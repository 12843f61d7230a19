import os
import signal
import socket
import subprocess
import sys

import pytest

from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import Topic, ensure_topics
from devtools.broker import HOST, free_port
from devtools.programs import require
from tests.support.docs import ROOT


def test_a_persons_broker_serves_until_interrupted_and_leaves_nothing(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "devtools.broker", "--port", str(port)]
    options = {"cwd": ROOT, "text": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            assert f"ready on {HOST}:{port}" in process.stdout.readline()
            assert ensure_topics(KafkaSettings(brokers=f"{HOST}:{port}"), [Topic("t")])["t"].new
            assert "already in use" in subprocess.run(command, capture_output=True, **options).stderr
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0 and not list(tmp_path.iterdir())
    socket.create_server((HOST, port)).close()


def test_a_program_that_cannot_be_installed_gets_its_command_printed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="sudo apt-get install maven"):
        require("mvn")
