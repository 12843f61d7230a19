from contextlib import ExitStack

import pytest

from tests.support.trial import Trial


@pytest.fixture
def trial_with(kafka, tmp_path):
    """Makes a `Trial` with some settings changed. Its workers end with the test, and their logs are shown."""
    with ExitStack() as stack:

        def make(**settings):
            trial = stack.enter_context(Trial(kafka, tmp_path, **settings))
            stack.callback(lambda: print(trial.logs))
            return trial

        yield make


@pytest.fixture
def trial(trial_with):
    return trial_with()
