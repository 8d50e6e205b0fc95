"""Training as users call it: the run itself, then its curve and its video."""

from pathlib import Path

from atari_dqn.runs import folder
from atari_dqn.runs.claim import existing_run, lock, require_same_settings
from atari_dqn.runs.folder import Run, run_path
from atari_dqn.settings import Config
from atari_dqn.settings.resolve import variant_name
from atari_dqn.training.progress import say


def train(config: Config, run_dir: str | Path | None = None, *, fresh: bool = False) -> Run:
    """Train to the budget, continuing what the folder already holds. `fresh` moves that aside instead."""
    path = folder.user_path(run_dir) if run_dir else run_path("runs", variant_name(config), config)
    earlier = existing_run(path)
    if earlier and not fresh:
        require_same_settings(earlier, config)
        if earlier.has_finished(config):
            say(f"{path} has already finished, at step {earlier.summary['steps']:,}. A larger --steps extends it.")
            if not (path / folder.CURVE).exists():  # it was stopped in its last seconds
                _illustrate(earlier, config)
            return earlier
        lock(path).release()

    from atari_dqn.training.start import train_in  # torch takes seconds to import, and refusals should not wait

    name = (earlier and not fresh and earlier.summary.get("name")) or variant_name(config)
    train_in(path, config, name, fresh)
    run = Run.open(path)
    _illustrate(run, config)
    return run


def _illustrate(run: Run, config: Config) -> None:
    from atari_dqn.evaluation.video import CannotDraw, record_run
    from atari_dqn.reports.curves import draw_curves

    if config.video:
        try:
            record_run(run.path, config)
        except CannotDraw as reason:
            say(str(reason))
    draw_curves([run], run.path / folder.CURVE)  # last, as the sign that nothing is left to do
