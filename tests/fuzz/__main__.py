"""`PYTHONPATH=tests python -m fuzz wire|manifest|archive [libFuzzer options]`, with atheris installed."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["plugbay_host", "plugbay_runner", "zipfile", "packaging"]):
    from fuzz.targets import TARGETS

name, *options = sys.argv[1:]
(target,) = (each for each in TARGETS if each.__name__ == name)
corpus = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
for number, sample in enumerate(TARGETS[target]):
    (corpus / str(number)).write_bytes(sample)
atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}/", "-timeout=5", *options], target)
atheris.Fuzz()
