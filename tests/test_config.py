import os
import re
import tomllib

import pytest

from cardwatch.config import Settings, load_settings
from cardwatch.errors import CardwatchError
from tests.support.docs import ROOT, block, run_shell
from tests.support.program import cardwatch

SHIPPED = ROOT / "config/cardwatch.toml"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("CARDWATCH_")]:
        monkeypatch.delenv(variable)


@pytest.fixture
def toml(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "settings.toml"
        path.write_text(text, encoding)
        return path

    return write


def problem(path=None, **flags):
    with pytest.raises(CardwatchError) as caught:
        load_settings(path, **flags)
    return str(caught.value)


def test_flags_beat_variables_which_beat_the_file(toml, monkeypatch):
    path = toml(
        'window = 20\nneighbours = 2\nname = "file"\nmap = {amount = "a", timestamp = "t"}', "utf-8-sig"
    )
    monkeypatch.setenv("CARDWATCH_WINDOW", "30")
    monkeypatch.setenv("CARDWATCH_NAME", "variable")
    monkeypatch.setenv("CARDWATCH_NEIGHBOURS", "")
    monkeypatch.setenv("CARDWATCH_MAP", '{"amount": "b", "customer_id": "c"}')
    settings = load_settings(path, name="flag", window=None, map={"customer_id": "d"})
    assert (settings.neighbours, settings.window, settings.name) == (2, 30, "flag")
    assert settings.map == {"timestamp": "t", "amount": "b", "customer_id": "d"}


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("windw = 32", "Did you mean window?"),
        ("metrics-port = 1", "Did you mean metrics_port?"),
        ('password = "x"', "sasl_password"),
        ("zzz = 1", "`cardwatch settings` lists them"),
        ('[kafka]\nbrokers = "a:1"', "remove the [kafka] line"),
        ('[map]\namount = "a"\nwindow = 32', "above the [map] line"),
        ("window = 5", "Use 16 to 256; the default is 64"),
        ('window = "many"', "valid integer"),
        ("connect_timeout_seconds = nan", "Use 0.1 to 600"),
        ('alert_grade = "hihg"', "'low', 'medium', 'high' or 'critical'"),
        ('brokers = "kafka"', "write HOST:PORT"),
        ('brokers = "kafka:70000"', "write HOST:PORT"),
        ('name = "a b"', "letters, digits"),
        ('base_currency = "EUR"\nrates = {JPY = -1}', "rates.JPY"),
        ("name = cardwatch", "not valid TOML: Invalid value (at line 1, column 8)"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_the_file_names_the_file_and_the_fix(toml, text, fix):
    message = problem(toml(text))
    assert fix in message and "settings.toml" in message


def test_an_unreadable_file(toml, tmp_path):
    assert "No such file" in problem(tmp_path / "missing.toml")
    assert "Save it as UTF-8" in problem(toml("window = 32", "utf-16"))


@pytest.mark.parametrize(
    ("variable", "value", "fix"),
    [
        ("CARDWATCH_BROKER", "a:1", "Did you mean CARDWATCH_BROKERS?"),
        ("CARDWATCH_METRICS_PORT", "70000", "Use 0 to 65535"),
        ("CARDWATCH_RATES", "JPY=1", "JSON object"),
    ],
)
def test_a_mistake_in_a_variable(monkeypatch, variable, value, fix):
    monkeypatch.setenv(variable, value)
    assert fix in problem() and variable in problem()


def test_all_mistakes_are_listed_and_no_value_is_quoted(toml, monkeypatch):
    monkeypatch.setenv("CARDWATCH_SECERT", "hunter2")
    message = problem(toml('sasl_password = ["hunter2"]'), window=1)
    assert len(message.splitlines()) == 3 and "hunter2" not in message


def test_a_topic_cannot_have_two_roles():
    assert "the same topic" in problem(alerts_topic="cardwatch.transactions")


def test_brokers_may_be_a_list(toml):
    assert load_settings(toml('brokers = ["a:1", " [::1]:2"]')).addresses == ["a:1", "[::1]:2"]


def test_the_variables_of_kubernetes_services_are_not_settings(monkeypatch):
    monkeypatch.setenv("CARDWATCH_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("CARDWATCH_METRICS_PORT", "tcp://127.0.0.1:9464")
    monkeypatch.setenv("CARDWATCH_METRICS_PORT_9464_TCP_PROTO", "tcp")
    assert load_settings() == Settings()


def test_the_shipped_file_names_every_setting_with_its_default(toml):
    text = SHIPPED.read_text()
    defaults = {
        name: value for name, value in Settings().model_dump(mode="json").items() if value is not None
    }
    assert tomllib.loads(text) == defaults
    assert load_settings(SHIPPED) == Settings()
    unset = re.findall(r"^# (\w+) = ", text, re.MULTILINE)
    assert {*defaults, *unset} == set(Settings.model_fields)


def test_printed_settings_hide_secrets_and_can_be_read_back(toml):
    path = toml('security_protocol = "SASL_SSL"\nsasl_username = "me"\nmap = {amount = "Montant \\"€\\""}')
    secrets = {"CARDWATCH_SECRET": "hunter2", "CARDWATCH_SASL_PASSWORD": "hunter3"}
    printed = cardwatch("settings", "--config", path, "--name", "eu", variables=secrets).stdout
    assert "hunter" not in printed and "# secret is set and hidden  # from CARDWATCH_SECRET" in printed
    assert load_settings(toml(printed), sasl_password="x").map == {"amount": 'Montant "€"'}
    assert 'name = "eu"  # from the command line' in printed


def test_the_examples_in_the_docs(tmp_path, monkeypatch):
    page = "docs/configuration.md"
    (tmp_path / "cardwatch.toml").write_text(block(page, "toml"))
    printed = tomllib.loads(run_shell(block(page, "sh"), tmp_path).stdout)
    assert (printed["window"], printed["name"], len(printed["rates"])) == (128, "cards", 3)
    monkeypatch.setenv("CARDWATCH_BROKER", "a:1")
    monkeypatch.setenv("CARDWATCH_WINDOW", "1")
    assert set(problem().splitlines()) == set(block(page, "text").splitlines())
