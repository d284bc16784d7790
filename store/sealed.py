"""Every column that is sealed under a master key, and walking one in batches."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from store.database import Statement


class Sealed(Struct):
    key: list[str]
    value: bytes


class Survey(Struct):
    last: list[str]
    counts: dict[str, int]  # By the master key's id, in hex.


class Written(Struct):
    count: int


@dataclass(frozen=True)
class SealedColumn:
    table: str
    column: str
    key: tuple[str, ...]  # The primary key, all text.
    purpose: str  # A value is sealed for this word and for the key's first `bound` parts.
    bound: int
    base64: bool = False

    @property
    def start(self) -> list[str]:
        """A key that every row's comes after."""
        return [""] * len(self.key)

    def owner(self, key: list[str]) -> tuple[str, ...]:
        return self.purpose, *key[: self.bound]

    @cached_property
    def survey(self) -> Statement[Survey]:
        """Gives no row at the table's end."""
        key = ", ".join(self.key)
        return Statement(
            f"""
            WITH walked AS MATERIALIZED (
                SELECT {key}, substring({self._bytes} FOR :size) AS master FROM ({self._stretch}) AS stretch)
            SELECT json_build_array({key}) AS last, (
                SELECT coalesce(json_object_agg(encode(master, 'hex'), count), '{{}}')
                FROM (SELECT master, count(*) FROM walked WHERE master <> '' GROUP BY 1) AS counted) AS counts
            FROM walked ORDER BY {" DESC, ".join(self.key)} DESC LIMIT 1""",
            Survey,
        )

    @cached_property
    def under_other_keys(self) -> Statement[Sealed]:
        key = ", ".join(self.key)
        return Statement(
            f"""
            SELECT json_build_array({key}) AS key, {self._bytes} AS value FROM ({self._stretch}) AS stretch
            WHERE substring({self._bytes} FOR :size) NOT IN ('', :master) ORDER BY {key} LIMIT :limit""",
            Sealed,
        )

    @property
    def _stretch(self) -> str:
        """The next rows after a key. Those with no value count too, which bounds each statement."""
        key = ", ".join(self.key)
        after = ", ".join(f"CAST(:after AS json) ->> {place}" for place in range(len(self.key)))
        return f"SELECT {key}, {self.column} FROM {self.table} WHERE ({key}) > ({after}) ORDER BY {key} LIMIT :stretch"

    @cached_property
    def replace(self) -> Statement[Written]:
        """Takes [key, how the old value begins, new value]. A value that was changed or erased meanwhile stays so."""
        same_key = " AND ".join(f"t.{name} = r -> 0 ->> {place}" for place, name in enumerate(self.key))
        began = "decode(r ->> 1, 'base64')"
        new = "r ->> 2" if self.base64 else "decode(r ->> 2, 'base64')"
        return Statement(
            f"""
            WITH written AS (
                UPDATE {self.table} SET {self.column} = found.new
                FROM (
                    SELECT place, {new} AS new FROM json_array_elements(CAST(:rows AS json)) AS r, LATERAL (
                        SELECT ctid AS place FROM {self.table} AS t
                        WHERE {same_key} AND substring({self._bytes} FOR length({began})) = {began} OFFSET 0) AS t
                    OFFSET 0) AS found
                WHERE ctid = found.place RETURNING 1)
            SELECT count(*) FROM written""",
            Written,
        )

    @property
    def _bytes(self) -> str:
        return f"decode({self.column}, 'base64')" if self.base64 else self.column


COLUMNS = (
    SealedColumn("accounts", "sealed_secrets", ("tenant_id", "id"), "account", 2, base64=True),
    SealedColumn("platforms", "sealed_secrets", ("id",), "platform", 1, base64=True),
    SealedColumn("subscriptions", "sealed_secrets", ("tenant_id", "name"), "subscription", 2),
    SealedColumn("events", "sealed_body", ("tenant_id", "account_id", "id"), "event", 2),
)
