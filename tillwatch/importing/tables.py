"""CSV and JSON Lines, as a stream of records with their line numbers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec

from ledger.errors import Invalid

AMOUNTS = ("amount", "payment_amount", "held", "captured", "refunded")
IDS = ("id", "reference", "payment")
COLUMNS = frozenset({*IDS, "currency", "account", "paid_at", *AMOUNTS, *(f"{name}_minor" for name in AMOUNTS)})
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_OBJECT = re.compile(r'\s*\{\s*"\w').match  # In a CSV cell the quote would be doubled.
_IGNORED_NAMED_MAX = 50

Record = dict[str, Any]  # Known columns only, and no empty cell.


@lru_cache(1000)
def _column(title: str) -> str:
    return re.sub(r"[-\s]+", "_", title.strip().lower())


class Table:
    """Iterates over (line, record), or (line, why it cannot be read). Raises Invalid when the whole file cannot be."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.ignored_columns: set[str] = set()
        self._lines = iter(lines)
        self._head = list(islice(self._lines, _HEADER_WITHIN_LINES))
        self._opening = "".join(self._head).lstrip()[:1]
        self.is_json = self._opening != "[" and any(map(_OBJECT, self._head))

    def __iter__(self) -> Iterator[tuple[int, Record | str]]:
        return self._json_records() if self.is_json else self._csv_records()

    def _ignore(self, titles: Iterable[str]) -> None:
        if len(self.ignored_columns) < _IGNORED_NAMED_MAX:
            self.ignored_columns.update(title for title in titles if title and title not in COLUMNS)

    def _json_records(self) -> Iterator[tuple[int, Record | str]]:
        decoder = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
        for number, line in enumerate(chain(self._head, self._lines), 1):
            if line.isspace():
                continue
            try:
                record = {_column(name): value for name, value in decoder.decode(line).items()}
            except (ValueError, ArithmeticError, RecursionError) as error:
                yield number, f"The line is not one JSON object: {error}."
            else:
                self._ignore(record)
                yield (
                    number,
                    {name: cell for name, cell in record.items() if name in COLUMNS and cell not in (None, "")},
                )

    def _header(self) -> tuple[int, str, list[str]]:
        """Its line, its delimiter and its columns. Whatever stands above it is a title."""
        candidates = [
            (number, delimiter, [_column(title) for title in titles])
            for number, line in enumerate(self._head, 1)
            for delimiter in _DELIMITERS
            for titles in csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
        ]
        header = max(candidates, key=lambda each: len(COLUMNS.intersection(each[2])), default=(1, ",", []))
        columns = header[2]
        present = {name.removesuffix("_minor") for name in columns}
        if missing := [name for name in ("id", "currency", "amount") if name not in present]:
            hint = " For JSON, put one object on each line, with no array around them." if self._opening == "[" else ""
            raise Invalid(
                "no_header",
                f"The file has no column {', '.join(missing)}: its header needs id, currency, and amount or "
                f"amount_minor. Line {header[0]} has {', '.join(columns)[:200]!r}.{hint}",
            )
        if twice := sorted(name for name in COLUMNS if columns.count(name) > 1):
            raise Invalid("no_header", f"Line {header[0]} has the column {twice[0]} twice. Remove or rename one.")
        return header

    def _csv_records(self) -> Iterator[tuple[int, Record | str]]:
        above, delimiter, columns = self._header()
        self._ignore(columns)
        places = [(place, name) for place, name in enumerate(columns) if name in COLUMNS]
        width, id_place = max(place for place, name in enumerate(columns, 1) if name), columns.index("id")
        reader = csv.reader(chain(self._head[above:], self._lines), delimiter=delimiter, skipinitialspace=True)
        ended = above
        try:
            for raw in reader:
                line, ended = ended + 1, above + reader.line_num
                cells = [cell.strip() for cell in raw] + [""] * (width - len(raw))
                if not any(cells) or (cells[id_place].lower() == "id" and list(map(_column, raw)) == columns):
                    continue
                if any(cells[width:]) or (len(cells) > len(columns) and _split_amount(columns, cells)):
                    yield (
                        line,
                        f"The row has more cells than the header. Put quotes around any cell with {delimiter!r}.",
                    )
                elif ended > line and _swallows_rows(cells, delimiter, width):
                    yield line, f"A quote is left open, and takes in lines {line} to {ended}. Close it."
                else:
                    yield line, {name: cells[place] for place, name in places if cells[place]}
        except csv.Error as error:
            raise Invalid("invalid_csv", f"Line {ended + 1} is not CSV; is a quote left open? ({error})") from None


def _split_amount(columns: Sequence[str], cells: Sequence[str]) -> bool:
    """An unquoted 19,99 pushes its cents into the next column, and only an empty cell off the end."""
    return any(name in AMOUNTS and cells[place + 1][:1].isdigit() for place, name in enumerate(columns))


def _swallows_rows(cells: Sequence[str], delimiter: str, width: int) -> bool:
    """A note may run over several lines, but hardly one that is a whole row."""
    return any(line.count(delimiter) >= width - 1 for cell in cells for line in cell.splitlines()[1:])
