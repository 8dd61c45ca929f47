import pytest
from click.testing import CliRunner

pytest.register_assert_rewrite("support")

from blueprint.cli import main  # noqa: E402

pytest_plugins = ["support.sandboxes"]


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
