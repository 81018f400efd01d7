"""Appended to the scratch copy of each plugin.py: on SIGUSR2 it prints the plugin's tasks and threads.

It shares nothing with the host's own view of a plugin, which is part of what is being checked.
"""


def _install_corpus_probe(folder: str) -> None:
    import asyncio
    import json
    import signal
    import threading

    def report(*_: object) -> None:
        codes = [getattr(task.get_coro(), "cr_code", None) for task in asyncio.all_tasks()]
        work = [code.co_qualname for code in codes if code and code.co_filename.startswith(folder)]
        # A pool starts its threads on demand.
        others = [each for each in threading.enumerate() if each is not threading.main_thread()]
        targets = [getattr(getattr(each, "_target", None), "__name__", "") for each in others]
        work += [f"thread {target}" for target in targets if target != "_worker"]
        print("corpus probe:", json.dumps(sorted(work)), flush=True)

    signal.signal(signal.SIGUSR2, report)


_install_corpus_probe(__file__.removesuffix("plugin.py"))
