"""DQN and Double DQN: `configure` a run, `train` it, `load` its policy and `evaluate` it. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Config", "Policy", "UserError", "configure", "evaluate", "load", "train"]

if TYPE_CHECKING:
    from atari_dqn.api import train
    from atari_dqn.errors import UserError
    from atari_dqn.evaluation.api import evaluate, load
    from atari_dqn.evaluation.policy import Policy
    from atari_dqn.settings import Config
    from atari_dqn.settings.resolve import configure
else:
    # Each name is imported on first use, because torch takes seconds and `--help` should not.
    _MODULES = {
        "Config": "settings",
        "Policy": "evaluation.policy",
        "UserError": "errors",
        "configure": "settings.resolve",
        "evaluate": "evaluation.api",
        "load": "evaluation.api",
        "train": "api",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
