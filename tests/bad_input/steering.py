"""schemathesis's hooks. Made-up ids and currencies would stop nearly every request at the first check."""

import json
import os
import random

import schemathesis

KNOWN = json.loads(os.environ["FUZZ_KNOWN"])
_dice = random.Random(0)


@schemathesis.hook
def before_call(_context, case, **_):
    for given in (case.path_parameters, case.query, case.body):
        for name in given if isinstance(given, dict) else ():
            if name in KNOWN and isinstance(given[name], str) and _dice.random() < (0.95 if name == "tenant" else 0.7):
                given[name] = KNOWN[name]
    if isinstance(case.query, dict) and "wait" in case.query:
        case.query["wait"] = 0
