"""Giving a column of text its type, so that no value is misread and no two values become one."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

TYPES = {
    "empty": pa.null(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "text": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
_WHOLE = r"^[+-]?\d+$"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_CODE = r"^([+-]?0[\dxX]|\+\d{7,}$)"
"""As a number, 007 would lose its zeros, and a telephone number its sign."""
_MISSING = r"(?i)^(na|n/a|n\.a\.|#n/a|<na>|null|none|nil|missing|\\n|\?|-|--|\.|#div/0!|#value!)$"
_OTHER_MARK = r"^[+-]?(\d+,\d+([eE][+-]?\d+)?|\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+,\d+)$"
_EXACT = 2**53
"""From here on, floats skip whole numbers."""


class Misfit(Exception):
    """A value that a column's fixed type can't hold."""

    def __init__(self, row: int) -> None:
        self.row = row


@dataclass
class ColumnType:
    """One column's type, which widens from empty through integer and float to text as its values are seen."""

    kind: str = "empty"
    fixed: str | None = None
    """Where the type comes from, if it may not widen: "read", "parent" or "file"."""
    decimal: str = "."
    most_codes: int = 0
    """A column with more distinct fractions than this holds measurements, not codes such as 250.10."""
    odd: dict[str, tuple[object, int]] = field(default_factory=dict)
    """The place of the first "missing" marker, number with the other decimal "mark", and "word" among numbers."""
    marker: str = ""
    has_digits: bool = False
    _has_long: bool = False
    _fractions: pa.Array | None = field(default_factory=lambda: pa.array([], pa.string()))

    def convert(self, texts: pa.Array, place: object, start: int) -> pa.Array:
        """The values in the type that fits all so far. They are the rows from `start` of the file `place`."""
        if self.kind == "text":
            return texts
        if texts.null_count == len(texts):
            return pa.nulls(len(texts), TYPES[self.kind])
        if self.fixed == "read" or self.kind not in ("empty", "integer", "float"):
            return self._declared(texts)
        plain = self._with_point(texts)
        numbers = self._plain_numbers(plain)
        if numbers is None:
            numbers = self._any_numbers(_without_blanks(plain), place, start)
        return texts if numbers is None else numbers

    def _with_point(self, texts: pa.Array) -> pa.Array:
        for old, new in (".\0", ",.", "\0,") if self.decimal == "," else ():
            texts = pc.replace_substring(texts, old, new)
        return texts

    def _plain_numbers(self, texts: pa.Array) -> pa.Array | None:
        """The usual case, without regular expressions: small numbers of the type so far, with nothing around them."""
        if self.kind == "empty":
            return None
        try:
            numbers = texts.cast(TYPES[self.kind])
        except pa.ArrowInvalid:
            return None
        unsigned, (least, most) = pc.ascii_ltrim(texts, "-"), pc.min_max(numbers).values()
        zeros = pc.and_(pc.greater_equal(unsigned, "00"), pc.less(unsigned, "1"))
        if _any(zeros) or _any(pc.starts_with(texts, "+")) or not -_EXACT < least.as_py() <= most.as_py() < _EXACT:
            return None
        self.has_digits = True
        self._keep_fractions(texts)
        return numbers

    def _any_numbers(self, texts: pa.Array, place: object, start: int) -> pa.Array | None:
        def matching(pattern: str) -> pa.Array:
            return pc.match_substring_regex(texts, pattern)

        if texts.null_count == len(texts):
            return pa.nulls(len(texts), TYPES[self.kind])
        whole = matching(_WHOLE)
        fits = whole if _all(whole) else matching(_NUMBER)
        if self.fixed and not _all(fits := whole if self.kind == "integer" else fits):
            raise Misfit(_first(pc.invert(fits)))
        if not _all(fits):
            odd = {"missing": matching(_MISSING), "mark": matching(_OTHER_MARK)}
            if _any(words := pc.invert(pc.or_(fits, pc.or_(*odd.values())))):
                if pc.mean(words).as_py() <= 0.1 or (self.has_digits and pc.sum(words).as_py() == 1):
                    self.odd["word"] = place, start + _first(words)
                return self._give_up(words)
            for cause, found in odd.items():
                if _any(found):
                    self.odd.setdefault(cause, (place, start + _first(found)))
            if _any(odd["missing"]) and not self.marker:
                self.marker = texts[_first(odd["missing"])].as_py().replace(",", ".")
            texts = pc.if_else(fits, texts, None)
        if _any(codes := matching(_CODE)):
            return self._give_up(codes)
        self.has_digits = self.has_digits or _any(matching(r"\d"))
        kind = "integer" if self.kind != "float" and _all(whole) else "float"
        texts = pc.ascii_ltrim(texts, "+")
        floats = texts.cast(pa.float64())
        long = pc.and_(whole, pc.greater_equal(pc.abs(floats), float(_EXACT)))
        self._has_long = self._has_long or _any(long)
        if kind == "float" and self._has_long:
            return self._give_up(long)
        try:
            numbers = floats if kind == "float" else texts.cast(pa.int64())
        except pa.ArrowInvalid:
            return self._give_up(pc.greater_equal(pc.abs(floats), 2.0**63))
        self.kind = kind
        self._keep_fractions(texts)
        return numbers

    def _give_up(self, cause: pa.Array) -> pa.Array | None:
        if self.fixed:
            raise Misfit(_first(cause))
        self.kind, self.odd = "text", {key: value for key, value in self.odd.items() if key == "word"}
        return None

    def _keep_fractions(self, texts: pa.Array) -> None:
        if self.kind == "float" and self._fractions is not None and self.most_codes and not self.fixed:
            seen = pc.unique(pa.chunked_array([self._fractions, texts.filter(pc.match_substring(texts, "."))]))
            self._fractions = seen if len(seen) <= self.most_codes else None

    def merges_codes(self) -> bool:
        """Whether two values, such as 250.10 and 250.1, would be one number."""
        if self.kind != "float" or self._fractions is None:
            return False
        codes = self._fractions.filter(pc.match_substring_regex(self._fractions, r"^\d+\.\d*[1-9]0*$"))
        return len(pc.unique(pc.ascii_rtrim(codes, "0"))) < len(codes)

    def _declared(self, texts: pa.Array) -> pa.Array:
        texts = _without_blanks(texts)
        if self.kind in ("integer", "float"):
            texts = pc.ascii_ltrim(self._with_point(texts), "+")
        for pattern, new in _SPELLINGS.get(self.kind, ()):
            texts = pc.replace_substring_regex(texts, pattern, new)
        try:
            return texts.cast(TYPES[self.kind])
        except pa.ArrowInvalid:
            raise Misfit(_first_uncast(texts, TYPES[self.kind])) from None


_SPELLINGS = {
    "integer": [(r"\.0*$", "")],
    "boolean": [("(?i)^(yes|y|t)$", "true"), ("(?i)^(no|n|f)$", "false")],
    "timestamp": [(r"(Z|\+00:?00)$", "")],
}


def _first_uncast(texts: pa.Array, kind: pa.DataType) -> int:
    """Arrow doesn't say where a cast failed."""
    if len(texts) == 1:
        return 0
    half = len(texts) // 2
    try:
        texts[:half].cast(kind)
    except pa.ArrowInvalid:
        return _first_uncast(texts[:half], kind)
    return half + _first_uncast(texts[half:], kind)


def _without_blanks(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _any(mask: pa.Array) -> bool:
    return bool(mask.true_count)


def _all(mask: pa.Array) -> bool:
    return not mask.false_count


def _first(mask: pa.Array) -> int:
    return max(int(pc.index(mask, True).as_py()), 0)
