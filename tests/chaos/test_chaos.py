from chaos.arena import GATEWAY, Arena
from chaos.faults import FAULTS
from kit import eventually

QUICK = ["segfault", "junk", "ballooning message", "lying headers", "hanging hook", "catastrophic pattern"]
FLOODS = ["stdout flood", "capability flood", "largest answer", "dead fork server", "locked database"]


async def test_a_short_run_loses_no_message_and_leaves_nothing_behind(tmp_path):
    outcome = await Arena(tmp_path, count=5, seed=1).run(QUICK + FLOODS, seconds=0)
    assert outcome.problems == []
    assert all(outcome.tallies[name].calls for name in FLOODS)
    assert outcome.reloads


async def test_a_lost_call_fails_the_run(tmp_path, monkeypatch):
    async def without_gateway(arena, victim):
        await arena.host.disable(GATEWAY)
        await eventually(lambda: arena.outcome.tallies["loss"].lost)
        await arena.host.enable(GATEWAY)

    monkeypatch.setitem(FAULTS, "loss", without_gateway)
    outcome = await Arena(tmp_path, count=2, seed=1).run(["loss"], seconds=0)
    assert any(problem.endswith("messages were lost") for problem in outcome.problems)
