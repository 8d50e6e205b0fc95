"""One sitting of a run: takes a trainer from its last checkpoint to its budget, logging, evaluating and saving."""

import json
import math
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from atari_dqn.errors import Interrupted, UserError
from atari_dqn.evaluation.scores import Evaluation, score
from atari_dqn.machine import available_memory, library_versions, show_bytes
from atari_dqn.runs import folder
from atari_dqn.runs.checkpoints import Checkpoints
from atari_dqn.runs.claim import LOCK, describe_differences
from atari_dqn.runs.files import write_file
from atari_dqn.runs.folder import Run, budget_reached
from atari_dqn.runs.logs import Logs
from atari_dqn.runs.models import Model
from atari_dqn.seeding import Stream
from atari_dqn.settings import Config
from atari_dqn.settings.values import parse_settings, to_toml
from atari_dqn.signals import Abandoned, StopRequest
from atari_dqn.training.player import Episode
from atari_dqn.training.preflight import Plan
from atari_dqn.training.progress import Display, Meter, say
from atari_dqn.training.trainer import Trainer

TICK = 0.5  # seconds between looks at the clock's duties
SUMMARY_SECONDS = 5.0
LEAST_FREE_MEMORY = 150e6  # bytes: enough to write a checkpoint


class Session:
    def __init__(
        self, trainer: Trainer, plan: Plan, path: Path, name: str, stop: StopRequest, display: Display
    ) -> None:
        self.trainer, self.plan, self.path, self.name = trainer, plan, path, name
        self.stop, self.display = stop, display
        self.config = trainer.config
        self.meter = Meter(self.config)
        self.checkpoints = Checkpoints(path / folder.CHECKPOINTS)
        self.versions, self.hardware = library_versions(), plan.placement.describe()
        self.latest: dict[str, float] | None = None  # step and mean of the latest periodic evaluation
        self.best: dict[str, float] | None = None
        self.best_model = b""
        self.checkpoint_step = 0
        self.short_of_memory = False
        self.began = time.monotonic()
        self.next_tick = self.next_summary = 0.0
        self.next_checkpoint = self.began + self.config.checkpoint_seconds

    def run(self) -> None:
        self.logs = Logs(self.path, self._resume())
        self._write_summary("running")  # first: a folder that holds nothing else is known to be ours
        write_file(self.path / folder.CONFIG, to_toml(self.config))
        for outdated in (folder.CURVE, folder.VIDEO, folder.FINAL_EVALUATION):  # they are made again at the end
            (self.path / outdated).unlink(missing_ok=True)
        try:
            self._tick()
            with suppress(Abandoned):
                self._train()
            self._checkpoint()
            with suppress(Abandoned):
                return self._finish()
        except Exception as error:
            with suppress(UserError):
                self._write_summary("failed", error=str(error))
            raise
        self._write_summary("interrupted")
        raise Interrupted(
            f"Stopped by {signal.Signals(self.stop.number).name} and saved at step {self.trainer.step:,}. "
            f"Continue with --resume {shlex.quote(str(self.path))}",
            self.stop.number,
        )

    def _train(self) -> None:
        trainer, every = self.trainer, self.config.eval_every
        while not self.stop.number:
            if every and trainer.step and trainer.step % every == 0 and self._current_score() is None:
                self._evaluate_periodically()
            if budget_reached(self.config, trainer.step, trainer.episodes, self._current_score()):
                return
            if self.short_of_memory or time.monotonic() >= self.next_checkpoint:
                self._checkpoint()
            if self.short_of_memory:
                raise UserError(
                    f"only {show_bytes(available_memory())} of memory is left, so the run was saved at step "
                    f"{trainer.step:,} and stopped. Close other programs or ask for more memory, then continue with "
                    "--resume."
                )
            next_evaluation = (trainer.step // every + 1) * every if every else sys.maxsize
            trainer.train(min(self.config.steps or sys.maxsize, next_evaluation), self._watch)

    def _watch(self, step: int, episodes: list[Episode]) -> bool:
        config, now = self.config, time.monotonic()
        for episode in episodes:
            frames, seconds = episode.step * config.frame_skip, round(now - self.began, 2)
            self.logs.row(folder.EPISODES, episode.step, frames, seconds, episode.score, episode.length)
            scalars = {"charts/episodic_return": episode.score, "charts/episodic_length": episode.length}
            self.logs.scalars(episode.step, scalars)
            self.meter.scores.append(episode.score)
        # Only at the ends of whole blocks, which are the same wherever a run was paused.
        if step % config.log_every < config.block_steps and step % config.block_steps == 0:
            scalars = {"charts/SPS": step / (now - self.began), "charts/epsilon": self.trainer.epsilon(step)}
            if self.trainer.updates:
                scalars["losses/td_loss"], scalars["losses/q_values"] = self.trainer.latest_update()
            self.logs.scalars(step, scalars)
        if now >= self.next_tick:
            self._tick()
        return bool(self.stop.number or self.short_of_memory or now >= self.next_checkpoint)

    def _tick(self) -> None:
        now = time.monotonic()
        self.next_tick = now + TICK
        self._require_folder()
        self.logs.flush()
        self.meter.mark(self.trainer.step, self.trainer.episodes, self.trainer.epsilon(self.trainer.step))
        self.display.show(self.meter)
        self.short_of_memory = available_memory() < LEAST_FREE_MEMORY
        if now >= self.next_summary:
            self.next_summary = now + SUMMARY_SECONDS
            self._write_summary("running")

    def _current_score(self) -> float | None:
        return self.latest["mean"] if self.latest and self.latest["step"] == self.trainer.step else None

    def _model(self, weights: str) -> Model:
        return Model(self.config, self.plan.spaces, self.trainer.network(), self.trainer.step, weights)

    def _evaluate(self, stream: Stream) -> Evaluation:
        model = self._model("last")
        with self.stop.abandonable():
            return score(model, self.config.eval_episodes, self.config.seed, stream, self.plan.placement.cores)

    def _evaluate_periodically(self) -> None:
        result = self._evaluate(Stream.PERIODIC_EVALUATION)
        step, frames = self.trainer.step, self.trainer.step * self.config.frame_skip
        for game in result.games:
            self.logs.row(folder.EVALUATIONS, step, frames, game.score, len(game.actions), int(game.truncated))
        self.logs.row(folder.VALUES, step, frames, result.predicted, result.realised)
        scalars = {
            "episodic_return": result.mean,
            "predicted_value": result.predicted,
            "realised_value": result.realised,
        }
        self.logs.scalars(step, {f"eval/{tag}": value for tag, value in scalars.items()})
        self.latest = {"step": step, "mean": result.mean}
        if self._is_best(result):
            self.best, self.best_model = self.latest, self._model("best").to_bytes()
        say(f"step {step:,}: evaluation mean {result.mean:.1f} over {len(result.games)} games")

    def _is_best(self, result: Evaluation) -> bool:
        return result.mean >= (self.best["mean"] if self.best else -math.inf)

    def _finish(self) -> None:
        """The closing evaluation comes after the last checkpoint, so an extended run never learns of it."""
        if self.stop.number:
            raise Abandoned
        if self.config.eval_every:
            result = self._evaluate(Stream.CLOSING_EVALUATION)
            write_file(self.path / folder.FINAL_EVALUATION, result.to_json())
            if self._is_best(result):
                self.best = {"step": self.trainer.step, "mean": result.mean}
                write_file(self.path / folder.WEIGHTS["best"], self._model("best").to_bytes())
        self._write_summary("finished")

    def _checkpoint(self) -> None:
        last_model = self._model("last").to_bytes()  # first, since it refuses weights that are not finite
        self._require_folder()
        self.logs.flush()
        self.checkpoints.save(self._state)
        self.checkpoint_step = self.trainer.step
        write_file(self.path / folder.WEIGHTS["last"], last_model)
        # With evaluation off, an earlier best would stay the default model however far training went on.
        best_model = self.best_model if self.best and self.config.eval_every else last_model
        write_file(self.path / folder.WEIGHTS["best"], best_model)
        self._write_summary("running")
        self.next_checkpoint = time.monotonic() + self.config.checkpoint_seconds

    def _state(self, checkpoint: Path) -> dict[str, Any]:
        return {
            "format": folder.FORMAT,
            "settings": self.config.values(),
            "trainer": self.trainer.save(checkpoint),
            "logs": self.logs.state(),
            "latest": self.latest,
            "best": self.best,
            "best_model": [self.best_model],
            "scores": list(self.meter.scores),
            "seconds": time.monotonic() - self.began,
            "machine": self.versions | self.hardware,
        }

    def _resume(self) -> dict[str, Any] | None:
        """Returns the logs as they were at the checkpoint."""
        run = Run(self.path)
        found = self.checkpoints.load(say)
        if not found:
            if run.exists() and run.summary.get("checkpoint_step"):
                raise UserError(f"{self.checkpoints.folder} is gone. Restore it, or start again with --fresh.")
            return None
        state, checkpoint = found
        folder.check_format(state["format"], checkpoint)
        if differences := describe_differences(Config(**parse_settings(state["settings"])), self.config):
            raise UserError(
                f"{checkpoint} was saved with other settings: {differences}. Undo the edit to {folder.CONFIG}, or "
                "start again with --fresh."
            )
        say(f"Resuming from step {state['trainer']['step']:,}.")
        now = self.versions | self.hardware
        if changes := [
            f"{key} {was} is now {now.get(key)}" for key, was in state["machine"].items() if was != now.get(key)
        ]:
            say(f"The run continues, but is no longer bit-exact for certain: {'; '.join(changes)}.")
        if lost := self.trainer.restore(state["trainer"], checkpoint):
            say(f"{lost} of the games in progress played out differently, so they were truncated and new ones started.")
        self.latest, self.best, (self.best_model,) = state["latest"], state["best"], state["best_model"]
        self.meter.scores.extend(state["scores"])
        self.checkpoint_step = self.trainer.step
        self.began = time.monotonic() - state["seconds"]
        return state["logs"]

    def _require_folder(self) -> None:
        if not (self.path / LOCK).exists():
            raise UserError(f"{self.path} was moved or deleted during training. Use --resume where it is now.")

    def _write_summary(self, status: str, **more: str) -> None:
        self._require_folder()
        trainer, seconds = self.trainer, time.monotonic() - self.began
        summary = {
            "format": folder.FORMAT,
            "name": self.name,
            "status": status,
            "steps": trainer.step,
            "frames": trainer.step * self.config.frame_skip,
            "updates": trainer.updates,
            "episodes": trainer.episodes,
            "seconds": round(seconds, 2),
            "steps_per_second": round(trainer.step / max(seconds, 1e-9), 1),
            "seconds_left": self.meter.seconds_left if status == "running" else None,
            "training_score": self.meter.score,
            "evaluation_score": self._current_score(),
            "best": self.best if self.config.eval_every else None,
            "checkpoint_step": self.checkpoint_step,
            "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
            "versions": self.versions,
            "hardware": self.hardware,
        }
        write_file(self.path / folder.SUMMARY, json.dumps(summary | more, indent=1) + "\n")
