"""SQL that writes a batch of rows from one JSON parameter, whose fields are named like the table's columns."""

import json
from collections.abc import Iterable, Sequence

from msgspec import NODEFAULT, Struct, structs


def insert(table: str, row: type[Struct], parameter: str) -> str:
    return _insert(table, row.__struct_fields__, _given(_defaults(table, row), parameter))


def update(table: str, row: type[Struct], key: Sequence[str], parameter: str) -> str:
    same_key = " AND ".join(f"{name} = excluded.{name}" for name in key)
    # Each row is found by a lookup of its own. In a join, a table that looks empty would be walked for each.
    return f"""
        UPDATE {table} AS old SET {_changes(row.__struct_fields__, key)}
        FROM {_given(_defaults(table, row), parameter)} AS excluded
        WHERE old.ctid = (SELECT ctid FROM {table} WHERE {same_key})"""


def upsert(table: str, columns: Sequence[str], key: Sequence[str], parameter: str) -> str:
    inserting = _insert(table, columns, _given(f"CAST(NULL AS {table})", parameter))
    return f"{inserting} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {_changes(columns, key)}"


def _insert(table: str, columns: Sequence[str], rows: str) -> str:
    names = ", ".join(columns)
    return f"INSERT INTO {table} ({names}) SELECT {names} FROM {rows}"


def _changes(columns: Iterable[str], key: Sequence[str]) -> str:
    return ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)


def _given(base: str, parameter: str) -> str:
    return f"json_populate_recordset({base}, CAST(:{parameter} AS json))"


def _defaults(table: str, row: type[Struct]) -> str:
    """Fills in the fields that a struct leaves out of its JSON, which PostgreSQL is slow to parse."""
    defaults = {each.name: each.default for each in structs.fields(row) if each.default not in (None, NODEFAULT)}
    return f"json_populate_record(CAST(NULL AS {table}), '{json.dumps(defaults)}')"
