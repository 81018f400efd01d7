from chaos.arena import Arena

QUICK = ["segfault", "junk", "ballooning message", "lying headers", "hanging hook", "catastrophic pattern"]
FLOODS = ["stdout flood", "capability flood", "largest answer", "dead fork server", "locked database"]


async def test_a_short_run_loses_no_message_and_leaves_nothing_behind(tmp_path):
    outcome = await Arena(tmp_path, count=5, seed=1).run(QUICK + FLOODS, seconds=0)
    assert outcome.problems == []
    assert all(outcome.tallies[name].calls for name in FLOODS)
    assert outcome.reloads
