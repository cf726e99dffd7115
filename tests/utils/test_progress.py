from proxjax.utils.progress import show_progress


def test_show_progress_writes_description_and_total(capsys):
    assert list(show_progress(iter("abc"), "Letters", "letter", total=3, delay_seconds=0)) == ["a", "b", "c"]
    output = capsys.readouterr().err
    assert "Letters" in output
    assert "3/3" in output


def test_show_progress_is_silent_when_disabled_or_within_delay(capsys):
    assert list(show_progress("ab", "Letters", "letter", enabled=False, delay_seconds=0)) == ["a", "b"]
    assert list(show_progress("ab", "Letters", "letter", delay_seconds=60)) == ["a", "b"]
    assert not capsys.readouterr().err.strip()
