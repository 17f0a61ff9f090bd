"""Read mutated ARFF files, which may raise only `DriftlineError`. Usage: fuzz_arff.py SECONDS [FIRST_SEED]."""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from driftline.errors import DriftlineError
from driftline.io import read

HEADER = b"""% flows
@relation 'a b'
@attribute 'byte count' real
@attribute port {80,
  '4,43'}
@attribute note string
@attribute seen date "dd/MM/yyyy HH:mm"
@attribute class {ok, 'not ok'}
@data
"""
BODIES = [
    b"1.5,80,a,2024-01-31,ok\n?,443,?,2024-02-01,?\n" * 3,
    b"1,80,'it\\'s \\u00e9','01/02/2024 10:30',\"not ok\",{2} % why\n2\t80\tb\t2024-01-31\tok\n",
    b"{0 1, 2 'a, b', 3 '01/02/2024 10:30', 4 ok}, {0.5}\n{3 2024-01-31}\n",
]
TOKENS = [bytes([byte]) for byte in b"{}'\"\\,%?@ \t\r\n\0\xff-.09"]
TOKENS += [b"@data", b"@attribute x ", b"date", b"1e999", b"9" * 30, b"\\ud800", b"{}", b"\xc2\xa0", b"\xef\xbb\xbf"]


def generate_mutant(rng: random.Random) -> bytes:
    """Return a valid ARFF file with one to four mutations drawn from `rng`."""
    data = bytearray(HEADER + b"".join(rng.choices(BODIES, k=rng.randint(1, 2))))
    for _ in range(rng.randint(1, 4)):
        offset = rng.randint(min(rng.choice([0, len(HEADER)]), len(data)), len(data))
        source_offset = rng.randint(0, len(data))
        replacements = [
            b"",
            rng.choice(TOKENS),
            rng.choice(TOKENS),
            rng.randbytes(1),
            data[source_offset : source_offset + 30],
        ]
        data[offset : offset + rng.choice([0, 0, 1, 1, 5, 40])] = rng.choice(replacements)
    return bytes(data)


def run_fuzzer(seconds: float, seed: int = 0) -> Counter[str]:
    """Read mutants with consecutive seeds from `seed` for `seconds`, and return the count of each outcome."""
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "mutant.arff"
        while time.monotonic() < deadline or outcomes.total() < 50:
            rng = random.Random(seed)
            path.write_bytes(data := generate_mutant(rng))
            try:
                list(read(path, time=rng.choice([None, "seen"])))
                outcomes["read"] += 1
            except DriftlineError:
                outcomes["rejected"] += 1
            except BaseException as error:
                error.add_note(f"Seed {seed}: {data!r}")
                raise
            seed += 1
    return outcomes


if __name__ == "__main__":
    print(dict(run_fuzzer(float(sys.argv[1]), *map(int, sys.argv[2:]))), "and no other error")
