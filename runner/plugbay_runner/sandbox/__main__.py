"""Runs any program confined: `python -m plugbay_runner.sandbox POLICY PROGRAM [ARGUMENT ...]`.

POLICY is a `Policy` as JSON. The program and its descendants end when standard input closes.
"""

import json
import os
import sys

from plugbay_runner.sandbox.policy import Policy
from plugbay_runner.sandbox.warden import enter_sandbox, fork_under_warden


def main(policy: str, *command: str) -> None:
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    enter_sandbox(fork_under_warden(), Policy(*json.loads(policy)), lifeline=lifeline, output=(1, 2))
    os.execvp(command[0], command)


main(*sys.argv[1:])
