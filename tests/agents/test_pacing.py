import math

from cardwatch.agents.pacing import GROWN_UP, HEAD_START, PATIENCE_SECONDS, Pacer


def test_the_allowance_grows_with_what_is_learned_and_then_ends():
    pacer = Pacer(active=True)
    assert pacer.allowance(1) == HEAD_START
    pacer.count(HEAD_START)
    assert pacer.allowance(2) == 0
    pacer.learned = 400
    assert pacer.allowance(3) == 600
    pacer.learned = GROWN_UP
    assert pacer.allowance(4) == math.inf


def test_a_silent_learner_holds_intake_up_only_once():
    pacer = Pacer(active=True)
    pacer.count(HEAD_START)
    assert pacer.allowance(1) == pacer.allowance(1 + PATIENCE_SECONDS) == 0
    assert pacer.allowance(2 + PATIENCE_SECONDS) == math.inf
    pacer.count(10**6)
    assert pacer.allowance(3 + PATIENCE_SECONDS) == math.inf
