"""The words of the formats that hold expressions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from subcuber.scheme.forms import BlockName

_TOKEN = re.compile(
    r"""
      (?P<blank>  \s+ | (?:\#|%|//)[^\n]* | \(\*.*?(?:\*\)|\Z) | [&$] | \\\\ | \\left\b | \\right\b )
    | (?P<number> [0-9]+\.[0-9]* | \.?[0-9]+ )
    | (?P<block>  [abc] (?: _?[0-9]{1,4} [,_] [0-9]{1,4} (?![0-9])  # a1,2  a_1_2
                          | _?[0-9]{2} (?![0-9])                    # a12  a_12
                          | _?\{ [0-9]{2} \}                        # a_{12}
                          | _?[{(\[] [ ]*[0-9]{1,4} (?: [ ]*,[ ]* | \]\[ ) [0-9]{1,4}[ ]* [})\]]  # a[1,2]  a[1][2]
                        ) )
    | (?P<name>   [^\W\d_]+ (?:_[^\W\d_]+)* (?: \([0-9]+\) | (?: _?[0-9]+ | _\{[0-9]+\} | \[[0-9]+\] )* ) '* )
    | (?P<times>  @ | \\cdot | \\times )
    | (?P<equals> :?= )
    | (?P<symbol> . )
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    """`kind` is "number", "block", "name", or the punctuation itself."""

    kind: str
    text: str
    line: int
    placed: BlockName | None = None  # for a block that is written with one index

    @property
    def name(self) -> str:
        """M1, M_1, M_{1}, M[1] and M(1) are one name."""
        return re.sub(r"(?<![0-9])_|[{}\[\]()]", "", re.sub(r"\]\[", "_", self.text))

    @property
    def block(self) -> BlockName:
        """The block, with its indices as written."""
        if self.placed:
            return self.placed
        indices = re.findall(r"[0-9]+", self.text)
        row, col = indices if len(indices) == 2 else indices[0]
        return BlockName(self.text[0].upper(), int(row), int(col))


def tokenize(text: str, line: int = 1) -> Iterator[Token]:
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind == "blank":
            line += word.count("\n")
        else:
            yield Token({"times": "*", "equals": "=", "symbol": word}.get(kind, kind), word, line)
