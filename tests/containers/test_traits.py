import pytest

from plugbay_host.plugins.container_spec import Resources
from plugbay_host.runtime.containers.limits import limit_options, shortfalls
from plugbay_host.runtime.containers.traits import Traits
from plugbay_host.settings.containers import ContainerSettings


def podman(version="5.4.2", *, rootless=False, **host):
    host = {"security": {"rootless": rootless}, "slirp4netns": {"executable": "/bin/slirp4netns"}} | host
    return {"host": host, "version": {"Version": version}}


@pytest.mark.parametrize(
    ("info", "network"),
    [
        (podman(rootless=True), "private"),
        (podman(), "slirp4netns"),
        (podman("6.0.0"), None),
        (podman(slirp4netns={"executable": ""}), None),
        (podman(rootless=True, serviceIsRemote=True), None),
        ({"ServerVersion": "28.2.2"}, None),
    ],
)
def test_a_port_is_closed_where_the_engine_can(info, network):
    assert Traits.of(info).closed_network == network


def test_a_limit_that_the_engine_cannot_set_is_left_out_with_a_warning():
    traits = Traits.of(podman(rootless=True, cgroupControllers=["memory", "pids"]))
    given = Resources(cpus=1), ContainerSettings(), traits
    assert limit_options(*given) == [f"--memory={2**30}", "--pids-limit=512"]
    assert [text.partition(".")[0] for text in shortfalls(*given)] == ["The engine cannot limit its cpu"]
