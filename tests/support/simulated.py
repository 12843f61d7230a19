"""Simulated traffic in the form that the engine reads."""

from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings
from cardwatch.simulate.traffic import Simulator, json_records


def events_of(table):
    return Intake(InputSettings()).decode(json_records(table), "test", range(len(table))).events


def simulated_events(customers, days, seed=0):
    """The events, and the table that they came from."""
    table = Simulator(customers, seed).take(days).transactions
    return events_of(table), table
