"""A runner in a fresh interpreter: `python -m plugbay_runner WIRE STDOUT STDERR LIFELINE`."""

import sys

from plugbay_runner.process import Descriptors, run

run(Descriptors(*map(int, sys.argv[1:])))
