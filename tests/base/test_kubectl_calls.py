"""A call to kubectl always ends, and what a login plugin says reaches the user while it waits."""

import sys

import pytest

from blueprint.base.findings import CannotRunError
from blueprint.base.kube import kubectl

WAITS_FOR_A_LOGIN = "import sys, time; print('Enter the code ABCD', file=sys.stderr, flush=True); time.sleep(600)"


def test_a_call_that_waits_shows_its_prompt_and_is_given_up(monkeypatch, capsys):
    monkeypatch.setattr(kubectl, "TIME_LIMIT_SECONDS", 4)
    with pytest.raises(CannotRunError, match=r"kubectl did not answer in 4 seconds.* no login is waiting"):
        kubectl.Kubectl((sys.executable, "-c", WAITS_FOR_A_LOGIN)).run("get", "nodes")
    assert capsys.readouterr().err == "Enter the code ABCD\n"
