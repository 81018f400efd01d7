"""What ordinary plugins start works in the sandbox."""

import pytest

from kit import need


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver", None])
async def test_a_process_pool_runs_the_plugins_own_function(plugins, probe, method):
    plugins.put(probe.id, "sums.py", "import plugbay_sdk\ndef square(number): return number * number")
    plugins.settings("runtime.launcher = 'spawn'" if method == "spawn" else "")
    await probe.start()
    squared = await probe.run(f"""
        import concurrent.futures, multiprocessing
        from .sums import square
        assert len(tempfile.gettempdir()) > 75, "this home should be too deep for a socket's path"
        with multiprocessing.get_context({method!r}).Manager() as manager:
            assert manager.list([1]).pop() == 1
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
            return await asyncio.wrap_future(pool.submit(square, 3))
    """)
    assert squared == 9


async def test_git_works_without_the_systems_settings(probe):
    need("git")
    await probe.start()
    script = "git init -qb main && git -c user.name=a -c user.email=a@example.com commit -qm x --allow-empty"
    done = f"done = subprocess.run({script!r}, shell=True, capture_output=True)"
    assert await probe.run(f"{done}; return done.returncode, done.stderr") == [0, b""]
