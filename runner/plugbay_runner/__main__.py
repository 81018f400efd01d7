"""A runner in a fresh interpreter: `python -m plugbay_runner WIRE STDOUT STDERR LIFELINE CHANNEL`."""

import sys

from plugbay_runner.sandbox.warden import fork_under_warden
from plugbay_runner.start import Descriptors, start

*inherited, channel = map(int, sys.argv[1:])
start(fork_under_warden(), Descriptors(*inherited), channel)
