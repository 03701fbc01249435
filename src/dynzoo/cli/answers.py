"""What a command answers: its exit code, its result as text or JSON, and its errors."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

DONE, FAILED, REFUSED, UNTRUSTED, INTERRUPTED = 0, 1, 2, 3, 130

# The library's advice names arguments. The first that match turn it into flags.
_OPTIONS = "columns|time|sheet|header|delimiter|decimal|missing|empty_rows|encoding|method|family"
_AS_FLAGS = {
    r"\btime=False": "--no-time",
    r"\bdayfirst=False": "--monthfirst",
    r"\bdayfirst=True": "--dayfirst",
    r"\bdayfirst=": "--dayfirst or --monthfirst",
    r"\by\.to_numpy\(\)": "--no-time",
    r'\bpriors=\{"(\w+)": (\w+)\}': r"--prior \1=\2",
    r"\bdynzoo\.models\.(\w+)": r"with --setting \1",
    rf"(?<![\w-])({_OPTIONS}|between|rounding)=(?=['\"\w])": r"--\1 ",
    rf"(?<![\w-])({_OPTIONS}|between|rounding)=": r"--\1",
    "--empty_rows": "--empty-rows",
}


@dataclass(frozen=True)
class Answer:
    """A command's result, for a script and for a person."""

    data: dict[str, Any]
    text: str
    code: int = DONE


class UnfinishedError(Exception):
    """A step failed after the input was accepted."""


def with_flags(message: str) -> str:
    """A message of the library in the terms of the command line."""
    for pattern, flag in _AS_FLAGS.items():
        message = re.sub(pattern, flag, message)
    return message


def one_line(error: BaseException) -> str:
    """An error's message, with no line breaks."""
    is_system = isinstance(error, OSError) and error.filename and error.strerror
    message = f"{error.filename}: {error.strerror}." if is_system else str(error)  # type: ignore[attr-defined]
    return " ".join(with_flags(message).split())


def as_json(data: Any) -> str:
    """Strict JSON: what is not a finite number is null, and a date is ISO text."""
    return json.dumps(_plain(data), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
