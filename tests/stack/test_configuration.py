"""What can be checked of Compose, Grafana and Prometheus's files without running them."""

import json
import re
import subprocess

import yaml

from devtools.broker import POM
from devtools.programs import require
from devtools.stack import ROOT, SERVICES
from tests.support.docs import block, run_shell

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(ROOT.glob("config/grafana/dashboards/*.json"))]


def read_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())


def test_compose_accepts_the_file():
    done = subprocess.run([require("docker-compose"), "config"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert yaml.safe_load(done.stdout)["services"].keys() == SERVICES.keys()


def test_services_are_pinned_checked_and_published_on_loopback_only():
    for name, service in SERVICES.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert "healthcheck" in service or name == "key"
        assert service["volumes"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for variable, value in service.get("environment", {}).items():
            assert not re.search("SECRET|PASSWORD", variable) or value == f"${{{variable}:-}}"
        for source in (volume.split(":")[0] for volume in service["volumes"] if volume.startswith(".")):
            assert (ROOT / source).is_dir()


def test_the_kafka_image_is_the_version_that_the_tests_run():
    assert f"<version>{SERVICES['kafka']['image'].split(':')[1]}</version>" in POM.read_text()


def test_the_image_is_pinned_not_root_and_given_the_files_it_copies():
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.match(r"FROM python:\d+\.\d+\.\d+-", dockerfile)
    assert re.findall(r"^USER (.*)", dockerfile, re.MULTILINE) == ["10001"]
    for sources in re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE):
        for source in sources.split():
            assert (ROOT / source).exists()
            assert f"!{source}" in (ROOT / ".dockerignore").read_text().split()


def test_promtool_passes_the_config_and_the_rules_tests():
    require("promtool")
    assert run_shell(block("docs/operations.md", "sh", "promtool"), ROOT).stdout.count("SUCCESS") >= 3


def test_each_rule_has_a_test_and_a_runbook_entry():
    (group,) = read_yaml("config/prometheus/rules.yml")["groups"]
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in group["rules"] if "alert" in rule}
    assert re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == list(alerts)
    for name, link in alerts.items():
        assert link == f"docs/runbook.md#{name.lower()}"
        assert name in (ROOT / "config/prometheus/rules.test.yml").read_text()


def test_panels_have_units_descriptions_the_fixed_datasource_and_their_own_space():
    (datasource,) = read_yaml("config/grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert [dashboard["uid"] for dashboard in DASHBOARDS] == ["cardwatch-fraud", "cardwatch-operations"]
    for dashboard in DASHBOARDS:
        cells = []
        for panel in dashboard["panels"]:
            assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
            assert panel["datasource"]["uid"] == datasource["uid"]
            x, y, width, height = (panel["gridPos"][side] for side in "xywh")
            cells += [(x + across, y + down) for across in range(width) for down in range(height)]
        assert len(cells) == len(set(cells))
        assert max(cells)[0] < 24


def test_grafana_looks_for_the_dashboards_where_they_are_mounted():
    (provider,) = read_yaml("config/grafana/provisioning/dashboards/cardwatch.yml")["providers"]
    assert f"./config/grafana/dashboards:{provider['options']['path']}:ro" in SERVICES["grafana"]["volumes"]
