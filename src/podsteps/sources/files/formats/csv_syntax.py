"""The grammar of a CSV row, for what pyarrow's parser does not check or does not support."""

import re
from dataclasses import dataclass
from functools import cached_property

LINE_END = r"\r\n|\n|\r"


@dataclass(frozen=True)
class CsvSyntax:
    separator: str
    quote: str = ""
    escape: str = ""

    @cached_property
    def _escape_sequence(self) -> str:
        """A pattern for an escape sequence. Without an escape character it matches nothing."""
        return rf"{_escape_characters(self.escape)}[\s\S]" if self.escape else r"[^\s\S]"

    @cached_property
    def quoted_field(self) -> str:
        if not self.quote:
            return r"[^\s\S]"
        quote, plain = _escape_characters(self.quote), f"[^{_escape_characters(self.quote + self.escape)}]*+"
        return f"{quote}{plain}(?:(?:{quote}{quote}|{self._escape_sequence}){plain})*+{quote}"

    def build_field_pattern(self, *, has_spacing: bool) -> str:
        """Return a pattern for one field. With `has_spacing`, spaces may precede its opening quote."""
        special = _escape_characters(f"{self.separator}{self.escape}\r\n")
        indent = " " if has_spacing else ""
        first = f"(?:[^{special}{_escape_characters(self.quote)}{indent}]|{self._escape_sequence})"
        unquoted = f"{first}[^{special}]*+(?:{self._escape_sequence}[^{special}]*+)*+"
        return f"{indent and ' *+'}(?:{self.quoted_field} *+|{unquoted}|)"

    def protect_escapes(self, data: bytes) -> bytes:
        r"""Double each escape character that precedes ordinary text, so that `\N` and `C:\temp` survive."""
        if not self.escape:
            return data
        escape, special = _escape_characters(self.escape), f"{self.separator}{self.quote}{self.escape}\r\n"
        return re.sub(f"({escape}[{_escape_characters(special)}])|({escape})".encode(), rb"\1\2\2", data)

    def remove_spacing(self, data: bytes) -> bytes:
        """Remove the space after each separator, and all spaces before an opening quote."""
        if not self.has_special_characters(data):
            return data.replace(f"{self.separator} ".encode(), self.separator.encode())
        separator = _escape_characters(self.separator)
        indented_field = rf"(?:({separator})|(?<![^\r\n])) *+({self.quoted_field})"
        pattern = f"{indented_field}|({separator}) |({self._escape_sequence})"
        return re.sub(pattern.encode(), rb"\1\2\3\4", data)

    def move_spacing_into_quotes(self, sample: str) -> str:
        """Turn `a, "b"` into `a," b"`, which a parser splits correctly and which retains the space."""
        if self.separator == " " or f" {self.quote}" not in sample:
            return sample
        separator = _escape_characters(self.separator)
        pattern = rf"(?<![^{separator}\r\n])( *+)({self.quoted_field})|{self._escape_sequence}"
        return re.sub(pattern, lambda m: m[2][0] + m[1] + m[2][1:] if m[2] else m[0], sample)

    def has_special_characters(self, data: bytes) -> bool:
        return any(character.encode() in data for character in self.quote + self.escape)


def _escape_characters(characters: str) -> str:
    """Escape ASCII characters for both Python and RE2, inside or outside a character class."""
    return "".join(rf"\x{ord(character):02x}" for character in characters)
