"""A finding is printed once, and the line that it suggests has been through the rules."""

from support.specs import overlay, service

TIME_LIMIT = 'cluster: {kubernetes: "1.35"}\nteamDefaults: {timeLimit: {max: 7d}}'


def test_a_line_that_would_bring_another_error_says_so(cli, tmp_path):
    wide = service("nodesPerReplica: 2, replicas: 1, scaleOn: null")
    said = cli("check", overlay(tmp_path, wide)).stdout
    assert "Write `gpus: 4`. That line alone is not enough: the services of `captions` need 8 GPUs" in said


def test_a_line_that_is_enough_is_printed_alone(cli, tmp_path):
    wide = service("nodesPerReplica: 2, replicas: 1, scaleOn: null").replace("{services", "{gpus: {l40s: 8}, services")
    said = cli("check", overlay(tmp_path, f"pools: {{l40s: {{nodes: 4}}}}\n{wide}")).stdout
    assert "fix: Write `gpus: 4`.\n" in said


def test_a_finding_of_one_line_of_the_defaults_is_printed_once_and_a_time_limit_is_no_warning(cli, tmp_path):
    said = cli("check", overlay(tmp_path, TIME_LIMIT)).stdout
    (line,) = (line for line in said.splitlines() if "[time-limit-not-injected]" in line)
    assert ": info: " in line
    assert "1 more team: research" in line


def test_an_addon_and_a_team_in_one_namespace_are_one_error(cli, tmp_path):
    addon = 'notebooks: {chart: notebooks, repository: "https://charts.example.com", version: 1.0.0, namespace: hub}'
    said = cli("check", overlay(tmp_path, f"addons: {{{addon}}}\nteams: {{research: {{namespace: hub}}}}")).stdout
    assert said.count(": error: ") == 1
    assert "the add-on `notebooks` and the team `research` both claim the namespace `hub`" in said
    assert "have it start them in `hub`" in said
