"""A gateway that is too busy to answer in time is asked less at once."""

from handlers.windows import REQUESTS_MAX, Windows

ACCOUNT, OTHER, TIMEOUT = ("shop", "main"), ("shop", "other"), 20


def one_round(windows, seconds_for):
    """Fills the window, at a gateway whose time to answer depends on how much is open. Gives the number answered."""
    count = windows.of(ACCOUNT)
    seconds = seconds_for(count)
    for _ in range(count):
        windows.note(ACCOUNT, min(seconds, TIMEOUT), answered=seconds < TIMEOUT)
    return count if seconds < TIMEOUT else 0


def test_an_overloaded_gateway_comes_to_answer_in_time_and_narrows_no_other_account():
    windows = Windows(TIMEOUT)

    answered = [one_round(windows, lambda count: count / 5) for _ in range(40)]

    assert (answered[0], min(answered[10:]) > 25) == (0, True)
    assert windows.of(OTHER) == REQUESTS_MAX


def test_a_gateway_that_has_recovered_has_its_whole_window_back_in_seven_rounds():
    windows = Windows(TIMEOUT)
    one_round(windows, lambda _: TIMEOUT)

    assert [one_round(windows, lambda _: 0.2) for _ in range(8)] == [8, 16, 32, 64, 128, 256, 512, REQUESTS_MAX]


def test_a_connection_that_breaks_at_once_says_nothing_of_load():
    windows = Windows(TIMEOUT)

    windows.note(ACCOUNT, 0.01, answered=False)

    assert windows.of(ACCOUNT) == REQUESTS_MAX
