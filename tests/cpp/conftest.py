import pytest


@pytest.fixture(scope="session", autouse=True)
def _needs_a_compiler(compiler):
    pass
