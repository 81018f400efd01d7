import random

import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_a_reader_gives_only_its_own_error_for_damaged_input(target):
    chance = random.Random(1)
    for sample in TARGETS[target]:
        target(sample)
        for _ in range(150):
            damaged = bytearray(sample)
            for _ in range(chance.randint(1, 3)):
                damaged[chance.randrange(len(damaged))] = chance.randrange(256)
            target(bytes(damaged))
