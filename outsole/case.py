"""What an examiner records of a print."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Decision:
    verdict: Literal["kept", "rejected", "undecided"]
    note: str = ""


@dataclass(frozen=True)
class Case:
    case: str = ""  #: its number
    exhibit: str = ""
    examiner: str = ""
    notes: str = ""
    decisions: Mapping[str, Decision] = field(default_factory=dict)  #: by reference
