from cardwatch.agents.watchdog import Watchdog


def test_only_a_duty_that_stays_quiet_is_overdue():
    watchdog = Watchdog(10)
    for duty in ("quiet", "busy", "finished"):
        watchdog.pulse(duty)
    assert watchdog.overdue(6) == []
    watchdog.pulse("busy")
    watchdog.forget("finished")
    assert watchdog.overdue(6) == ["quiet"]
    watchdog.excuse()
    assert watchdog.overdue(9) == []
    assert watchdog.overdue(2) == ["busy", "quiet"]
