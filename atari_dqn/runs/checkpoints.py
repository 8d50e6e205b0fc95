"""A run's checkpoints: numbered folders that appear whole or not at all. The newest two are kept."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from atari_dqn.errors import UserError
from atari_dqn.runs.archive import is_intact, read_state, write_state
from atari_dqn.runs.files import writing

STATE_FILE = "state.zip"


class Checkpoints:
    """The two share no file, so damage to one always leaves the other."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last_good: Path | None = None

    def _numbered(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]" * 8))

    def save(self, collect: Callable[[Path], dict[str, Any]]) -> None:
        """`collect` returns the state, and may write further archives into the folder that it is given."""
        earlier = self._numbered()
        partial = self.folder / "partial"
        final = self.folder / f"{int(earlier[-1].name) + 1 if earlier else 1:08d}"
        with writing(self.folder):
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            try:
                state = collect(partial)
                write_state(partial / STATE_FILE, state | {"files": [path.name for path in partial.iterdir()]})
                partial.rename(final)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            for path in earlier:
                if path != self._last_good:
                    shutil.rmtree(path)
        self._last_good = final

    def load(self, warn: Callable[[str], None]) -> tuple[dict[str, Any], Path] | None:
        """The newest state that is intact, and its folder. None if no checkpoint was ever completed."""
        numbered = self._numbered()
        for path in reversed(numbered):
            if is_intact(path / STATE_FILE):
                state = read_state(path / STATE_FILE)
                if all(is_intact(path / name) for name in state["files"]):
                    self._last_good = path
                    return state, path
            warn(f"Checkpoint {path} is damaged (cut short or changed), so it is passed over.")
        if numbered:
            raise UserError(
                f"no checkpoint in {self.folder} is intact. Restore that folder from a copy, or start again with "
                "--fresh. The run's models and logs are untouched."
            )
        return None
