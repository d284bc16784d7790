"""atheris on the named parsers: python -m tests.bad_input.fuzz NAME... [libFuzzer's -options]."""

import json
import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["verify", "ledger.names"]):
    from tests.bad_input.parsers import NAMES, Target
from sandbox import Sandbox

ODD = [
    None,
    True,
    0,
    -1,
    2**63,
    10**30,
    1.5,
    "",
    "\0",
    ":",
    "..",
    "é",
    "٣",
    "x" * 300,
    [],
    [[]],
    [None],
    {},
    {"id": {}},
]


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


def reshaped(data, dice):
    """Changing bytes seldom leaves JSON whole, so this changes one value: to an odd one, another's, or several."""
    head, _, body = data.partition(b"\n\n")
    document = json.loads(body)
    found = list(places(document))
    (parent, key), (other, name) = dice.choice(found), dice.choice(found)
    repeated = parent[key] * 3 if isinstance(parent[key], list | str) else None
    parent[key] = json.loads(json.dumps(dice.choice([dice.choice(ODD), dice.choice(ODD), other[name], repeated])))
    return head + b"\n\n" + json.dumps(document).encode()


def mutate(data, size_max, seed):
    dice = random.Random(seed)
    if dice.random() < 0.5:
        try:
            return reshaped(data, dice)[:size_max]
        except (ValueError, IndexError, RecursionError):
            pass
    return atheris.Mutate(data, size_max)


def main(arguments):
    """The corpus and any failing input are written to the working directory. An input's first byte picks the parser."""
    names, corpus = [each for each in arguments if not each.startswith("-")] or NAMES, Path("corpus")
    with Sandbox() as sandbox:
        targets = [Target(sandbox, name) for name in names]
    corpus.mkdir()
    for place, target in enumerate(targets):
        for number, seed in enumerate(target.seeds):
            (corpus / f"{target.name}-{number}").write_bytes(bytes([place]) + seed)

    def check(data):
        if data:
            targets[data[0] % len(targets)].check(data[1:])

    options = [each for each in arguments if each.startswith("-")]
    atheris.Setup(["fuzz", str(corpus), "-max_len=16384", "-timeout=30", *options], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1:])
