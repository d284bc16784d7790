"""SQL that writes a batch of rows from one JSON parameter, whose fields are named like the table's columns."""

import json
from collections.abc import Iterable, Sequence

from msgspec import NODEFAULT, Struct, structs


def insert(table: str, row: type[Struct], parameter: str) -> str:
    return _insert(table, row.__struct_fields__, _given(_defaults(table, row), parameter))


def update(table: str, row: type[Struct], key: Sequence[str], parameter: str) -> str:
    """As an upsert, which has no plan to get wrong: an UPDATE planned on a tiny table could later walk all of it."""
    return insert(table, row, parameter) + _or_update(row.__struct_fields__, key)


def upsert(table: str, columns: Sequence[str], key: Sequence[str], parameter: str) -> str:
    return _insert(table, columns, _given(f"CAST(NULL AS {table})", parameter)) + _or_update(columns, key)


def _insert(table: str, columns: Sequence[str], rows: str) -> str:
    names = ", ".join(columns)
    return f"INSERT INTO {table} ({names}) SELECT {names} FROM {rows}"


def _or_update(columns: Iterable[str], key: Sequence[str]) -> str:
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
    return f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"


def _given(base: str, parameter: str) -> str:
    return f"json_populate_recordset({base}, CAST(:{parameter} AS json))"


def _defaults(table: str, row: type[Struct]) -> str:
    """Fills in the fields that a struct leaves out of its JSON, which PostgreSQL is slow to parse."""
    defaults = {each.name: each.default for each in structs.fields(row) if each.default not in (None, NODEFAULT)}
    return f"json_populate_record(CAST(NULL AS {table}), '{json.dumps(defaults)}')"
