"""Names a caller's own environment, network or loss, so that different ones never share a run."""

from collections.abc import Callable
from functools import partial
from inspect import isclass, isfunction, ismodule
from typing import Any

from atari_dqn.errors import UserError

CUSTOM = "custom:"


def custom_name(part: Callable[..., Any]) -> str:
    """With the values that it carries: a partial's arguments, a closure's variables or an object's attributes."""
    return CUSTOM + _describe(part, ())


def _describe(value: Any, within: tuple[int, ...]) -> str:
    if not callable(value) and not ismodule(value):
        if " at 0x" in repr(value):
            raise UserError(
                f"a run is named after its code and the values that it carries, and {type(value).__name__} has no "
                "lasting name. Give it a __repr__, or make it inside your function."
            )
        return repr(value)
    inner = value.func if isinstance(value, partial) else value
    name = getattr(inner, "__name__", type(inner).__name__)
    if name == "<lambda>":
        raise UserError("a run is named after its own code, and a lambda has no name. Use def, a class or a partial.")
    if id(value) in within or isclass(value) or ismodule(value):
        return name
    within = (*within, id(value))
    if isinstance(value, partial):
        name = _describe(value.func, within)
        carried = [*(("", each) for each in value.args), *sorted(value.keywords.items())]
    elif isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        carried = [*zip(value.__code__.co_freevars, cells, strict=True), *(("", v) for v in value.__defaults__ or ())]
    else:
        carried = sorted(item for item in getattr(value, "__dict__", {}).items() if not item[0].startswith("_"))
    listed = ",".join(f"{key}={_describe(each, within)}".lstrip("=") for key, each in carried)
    return f"{name}({listed})" if listed else name
