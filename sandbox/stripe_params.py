"""Stripe's form parameters, with its validation and its paging."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Protocol, TypeVar

from sandbox.stripe_objects import wire_scale
from sandbox.wire import Answer, Call, Json, Rejected, answer

PAGING = ("limit", "starting_after", "created")
METADATA_KEYS_MAX = 50

_IDEMPOTENCY_KEY_MAX = 255
_METADATA_KEY_MAX = 40
_METADATA_VALUE_MAX = 500
_CREATED_BOUNDS = {
    "created": operator.eq,
    "created[gt]": operator.gt,
    "created[gte]": operator.ge,
    "created[lt]": operator.lt,
    "created[lte]": operator.le,
}


class _Row(Protocol):
    @property
    def id(self) -> str: ...


_R = TypeVar("_R", bound=_Row)


def invalid(name: str, message: str, code: str | None = None) -> Rejected:
    return Rejected(400, message, param=name, code=code)


class Params:
    def __init__(self, call: Call, *known: str) -> None:
        self._call = call
        self.get = call.params.get
        if len(call.key or "") > _IDEMPOTENCY_KEY_MAX:
            raise Rejected(400, f"An idempotency key has at most {_IDEMPOTENCY_KEY_MAX} characters.")
        for name in call.params:
            if name.partition("[")[0] not in (*known, "expand"):
                raise invalid(name, f"Received unknown parameter: {name}", "parameter_unknown")

    def required(self, name: str) -> str:
        if not (value := self.get(name)):
            raise invalid(name, f"Missing required param: {name}.", "parameter_missing")
        return value

    def choice(self, name: str, *choices: str) -> str | None:
        if (value := self.get(name)) not in (None, *choices):
            raise invalid(name, f"Invalid {name}: must be one of {', '.join(choices)}.")
        return value

    def flag(self, name: str, *, default: bool = False) -> bool:
        value = self.choice(name, "true", "false", "True", "False")
        return default if value is None else value.lower() == "true"

    def integer(self, name: str) -> int | None:
        if (value := self.get(name)) is None:
            return None
        if not re.fullmatch(r"-?[0-9]{1,18}", value):
            raise invalid(name, f"Invalid integer: {value}", "parameter_invalid_integer")
        return int(value)

    def amount(self, name: str, currency: str) -> int | None:
        """An amount in ISO 4217 minor units."""
        if (value := self.integer(name)) is None:
            return None
        wire_units, minor_units = wire_scale(currency)
        if value <= 0 or value % wire_units:
            raise invalid(name, f"{name} must be a positive multiple of {wire_units}.", "parameter_invalid_integer")
        return value // wire_units * minor_units

    def many(self, name: str) -> list[str]:
        """The values of `name[]`, or of `name[0]`, `name[1]` and so on."""
        return [value for key, value in self._call.pairs if key.startswith(f"{name}[")]

    def expands(self, field: str) -> bool:
        return field in self.many("expand")

    def metadata(self, present: Iterable[str] = ()) -> dict[str, str]:
        """The call's metadata, which must fit beside the keys that are already present."""
        metadata = {}
        for name, value in self._call.pairs:
            if name.startswith("metadata"):
                match = re.fullmatch(rf"metadata\[([^\[\]]{{1,{_METADATA_KEY_MAX}}})\]", name)
                if match is None or len(value) > _METADATA_VALUE_MAX:
                    limits = f"{_METADATA_KEY_MAX} characters and no brackets; values {_METADATA_VALUE_MAX}"
                    raise invalid(name, f"Metadata keys have at most {limits}.")
                metadata[match[1]] = value
        if len({*metadata, *present}) > METADATA_KEYS_MAX:
            raise invalid("metadata", f"Metadata has at most {METADATA_KEYS_MAX} keys.")
        return metadata

    def page(
        self,
        oldest_first: Sequence[_R],
        created: Callable[[_R], float],
        render: Callable[[_R], Json],
        wanted: Callable[[_R], bool] = lambda _: True,
    ) -> Answer:
        """One page of a list, newest first. Rows beyond it are not looked at: every account waits for this thread."""
        limit = self.integer("limit")
        if limit is not None and not 1 <= limit <= 100:
            raise invalid("limit", "The limit must be from 1 to 100.", "parameter_invalid_integer")
        limit, rows = limit or 10, reversed(oldest_first)
        # Looking for the cursor uses up the rows as far as it.
        if (after := self.get("starting_after")) is not None and not any(row.id == after for row in rows):
            raise invalid("starting_after", f"No such object: {after!r}", "resource_missing")
        bounds = [(test, bound) for name, test in _CREATED_BOUNDS.items() if (bound := self.integer(name)) is not None]
        fitting = (row for row in rows if all(test(int(created(row)), bound) for test, bound in bounds) and wanted(row))
        data = [render(row) for row in islice(fitting, limit)]
        return answer({"object": "list", "url": self._call.path, "has_more": any(True for _ in fitting), "data": data})
