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


def test_while_one_duty_is_awaited_the_others_neither_age_nor_start_again():
    watchdog = Watchdog(10)
    watchdog.pulse("fetch")
    assert watchdog.overdue(8) == []
    watchdog.wait_on("join", extra_seconds=20)
    assert watchdog.overdue(29) == []
    watchdog.forget("join")
    assert watchdog.overdue(1) == []
    assert watchdog.overdue(2) == ["fetch"]


def test_an_awaited_duty_is_overdue_once_its_extra_time_is_up_too():
    watchdog = Watchdog(10)
    watchdog.wait_on("join", extra_seconds=20)
    watchdog.pulse("join")
    assert watchdog.overdue(29) == []
    assert watchdog.overdue(2) == ["join"]
