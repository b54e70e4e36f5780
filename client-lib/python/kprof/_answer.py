"""What kprofctl answered, for a program, a notebook or pandas."""

import html
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, import-not-found, unused-ignore]

SHOWN_ROWS = 50
PRINTED_ROWS = 5


def _cell(value: object) -> str:
    if value is None:
        return "<td>-</td>"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"<td>{round(value, 3)}</td>"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f'<td style="text-align: left">{html.escape(text)}</td>'


def _paragraphs(texts: list[str]) -> str:
    return "".join(f"<p>{html.escape(text)}</p>" for text in texts)


@dataclass(frozen=True, repr=False)
class Answer:
    """The JSON of a command. It also iterates over its rows."""

    rows: list[dict[str, Any]]
    coverage: dict[str, Any]
    # This has every member of the JSON, such as the `daemon` of `status`.
    json: dict[str, Any]
    # These were also issued as a CoverageWarning each.
    warnings: list[str]

    @property
    def summary(self) -> dict[str, Any] | None:
        """What a command such as `diff` or `stragglers` concludes from all rows."""
        return self.json.get("summary")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def _sentences(self) -> list[str]:
        """With no rows, these are all that `explain` or `hang` has to say."""
        found = [(self.summary or {}).get(key) or [] for key in ("description", "verdict")]
        return [text for each in found for text in ([each] if isinstance(each, str) else each)]

    def __repr__(self) -> str:
        """A notebook saves this beside the table, so it is short even for a million rows."""
        rows = [repr(row) for row in self.rows[:PRINTED_ROWS]]
        count = f"Rows shown: {len(rows)} of {len(self.rows)}."
        return "\n".join([*self._sentences(), *rows, count])

    def to_pandas(self) -> "pandas.DataFrame":
        """Gives the rows, with `coverage` in the frame's `attrs`. It needs pandas."""
        import pandas

        frame = pandas.DataFrame(self.rows)
        for name in frame.columns:
            # One null has turned such a column into floats, which round beyond 2**53.
            values = [row.get(name) for row in self.rows]
            if {type(value) for value in values} == {int, type(None)}:
                frame[name] = pandas.array(values)
        frame.attrs["coverage"] = self.coverage
        return frame

    def _repr_html_(self) -> str:
        shown = self.rows[:SHOWN_ROWS]
        # As in kprofctl's tables, empty columns are left out, and kernels have their short names.
        names = [
            name
            for name in (shown[0] if shown else ())
            if any(row.get(name) is not None for row in shown)
            and not (name == "name" and shown[0].get("short_name"))
        ]
        head = "".join(f"<th>{html.escape(name)}</th>" for name in names)
        body = "".join(f"<tr>{''.join(_cell(row.get(n)) for n in names)}</tr>" for row in shown)
        notes = [f"Rows shown: {len(shown)} of {len(self.rows)}.", *self.warnings]
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return _paragraphs(self._sentences()) + table + _paragraphs(notes)
