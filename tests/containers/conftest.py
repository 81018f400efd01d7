import pytest

from containers import podman


@pytest.fixture(scope="session")
def _podman(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        podman.set_up(tmp_path_factory.mktemp("podman"), patch)
        yield
        podman.tear_down()


@pytest.fixture
def engine(_podman):
    """Ask for it before `start`. No container may outlive the test's hosts."""
    yield
    assert podman.containers() == []
