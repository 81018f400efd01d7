"""A runner in a fresh interpreter: `python -m plugbay_runner WIRE STDOUT STDERR LIFELINE [PACKAGES]`.

PACKAGES is an environment with its own version of a library that the runner imports.
"""

import sys


def main(wire: str, stdout: str, stderr: str, lifeline: str, *packages: str) -> None:
    sys.path[:0] = packages
    from plugbay_runner.process import Descriptors, run

    run(Descriptors(int(wire), int(stdout), int(stderr), int(lifeline)))


main(*sys.argv[1:])
