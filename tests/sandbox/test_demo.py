from blueprint.tools import cache


def test_the_demo_ends_with_the_new_teams_job_running(cli):
    """With the built-in example, which is small. test_media covers the stack that `make demo` uses."""
    before = set(cache.root().glob("sandboxes/demo-*"))
    done = cli("demo")
    assert done.exit_code == 0, done.output
    assert "Namespace/newcomers create" in done.stdout
    assert "Running   gpu-" in done.stdout
    assert {path for path in cache.root().glob("sandboxes/demo-*") if path.is_dir()} <= before
