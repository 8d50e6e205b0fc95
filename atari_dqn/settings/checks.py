"""Refuses settings that contradict each other or would do nothing."""

import re
from collections.abc import Iterator

from atari_dqn.errors import UserError
from atari_dqn.settings.config import Config, flag

DEEP_ONLY = (
    "n_step loss optimizer optimizer_eps max_grad_norm batch_size learning_starts train_every gradient_steps replay "
    "buffer_size target_network target_every tau network hidden shared_bias num_envs block_steps actor_lag precision "
    "prioritized shift dueling layer_norm subtract_background average_steps search_after n_step_later n_step_until "
    "initial_weights reset_every reset_until"
)


def check_settings(config: Config, base: Config, kind: str) -> None:
    """`base` is what the user started from: an idle value is an error only if they changed it."""
    for holds, names, reason in _idle_settings(config, kind):
        for name in names.split() if holds else ():
            if getattr(config, name) != getattr(base, name):
                raise UserError(f"{flag(name)} would have no effect {reason}. Leave it out.")
    for holds, message in _contradictions(config, kind):
        if holds:
            raise UserError(message)


def _idle_settings(config: Config, kind: str) -> Iterator[tuple[bool, str, str]]:
    yield kind != "atari", "sticky_actions mode difficulty", "outside Atari"
    yield kind in ("vector", "discrete"), "frame_stack", "without image observations"
    yield (
        kind in ("vector", "discrete"),
        "fire_on_reset fire_after_life terminal_on_life_loss",
        "in a game without a screen",
    )
    yield config.learner != "deep", DEEP_ONLY, f"with the {config.learner} learner"
    yield config.learner != "linear", "features", f"with the {config.learner} learner"
    yield (
        config.network != "auto",
        "hidden initial_weights shared_bias dueling layer_norm subtract_background",
        "with your own network",
    )
    yield config.dueling, "shared_bias", "with --dueling, whose value is shared by all actions"
    yield kind not in ("atari", "screen"), "shift subtract_background", "in a game without a screen"
    yield not config.replay, "buffer_size batch_size n_step n_step_later n_step_until prioritized", "without replay"
    yield (
        config.n_step_later >= config.n_step,
        "n_step_later n_step_until",
        f"unless --n-step, which is {config.n_step}, is above --n-step-later",
    )
    yield not config.n_step_later, "n_step_until", "without --n-step-later"
    yield not config.reset_every, "reset_until", "without --reset-every"
    yield not config.uses_priorities, "priority_alpha priority_beta priority_beta_steps", "without prioritised replay"
    yield (
        config.priority_alpha == 0 or config.batch_size == 1,
        "priority_beta priority_beta_steps",
        "when all in a batch have the same priority",
    )
    yield 0 < config.average_steps <= config.block_steps, "average_steps", "within one block (--block-steps)"
    yield config.priority_beta == 1, "priority_beta_steps", "when --priority-beta is 1 from the start"
    yield not config.target_network, "target_every tau double", "without a target network"
    yield config.tau > 0, "target_every", "with a soft target update (tau)"
    yield config.epsilon_schedule == "constant", "epsilon_start epsilon_steps", "when epsilon stays at --epsilon-end"
    yield config.epsilon_start == config.epsilon_end, "epsilon_steps", "when epsilon starts where it ends"
    yield config.eval_every == 0, "eval_episodes", "with --eval-every 0"


def _contradictions(config: Config, kind: str) -> Iterator[tuple[bool, str]]:
    yield (
        not config.steps and not config.episodes and config.stop_score is None,
        "the run would never end. Set --steps or --episodes above 0.",
    )
    yield (
        config.stop_score is not None and not config.eval_every,
        "the run stops at a score that it would never measure. Set --eval-every above 0, or give a total of --steps.",
    )
    yield config.learning_rate == 0, "with --learning-rate 0 nothing is learned. Try 1e-4."
    yield config.optimizer_eps == 0, "--optimizer-eps 0 divides by zero. Try 1e-8."
    yield config.sticky_actions == 1, "with --sticky-actions 1 no action is ever played. The usual value is 0.25."
    yield (
        config.epsilon_schedule != "constant" and config.epsilon_end > config.epsilon_start,
        f"epsilon would rise from {config.epsilon_start:g} to {config.epsilon_end:g}. Lower --epsilon-end.",
    )
    yield (
        config.block_steps % config.num_envs != 0,
        f"--block-steps ({config.block_steps}) must be a multiple of --num-envs ({config.num_envs}). Set both.",
    )
    yield (
        config.uses_background and not config.random_steps,
        "the background is taken from the first steps of random play, and there are none. Add --random-steps 1600.",
    )
    yield (
        config.layer_norm and config.network == "auto" and min(config.hidden) == 1,
        "normalising a layer of one unit leaves nothing of it. Raise --hidden, or add --no-layer-norm.",
    )
    every = config.reset_every
    first_reset = every and (config.learning_starts // every + 1) * every
    yield (
        0 < config.reset_until < first_reset,
        f"resets would end before there is anything to forget. Raise --reset-until to {first_reset} or more.",
    )
    least = max(config.batch_size, config.num_envs * config.n_step)
    yield (
        config.replay and config.buffer_size < least,
        f"--buffer-size {config.buffer_size} cannot fill one batch. Raise it to {least} or more.",
    )
    yield (
        any(0 < cap <= config.noop_max for cap in (config.max_frames, config.eval_max_frames)),
        f"games would be cut off during their {config.noop_max} no-ops. Raise the frame cap or lower --noop-max.",
    )
    yield (
        config.learner == "tabular" and kind != "discrete",
        f"a table needs discrete observations, and {config.game} has none. Try --game FrozenLake.",
    )
    yield (
        config.learner == "linear" and kind != "vector",
        f"the linear learner needs vector observations, and {config.game} has none. Try --game CartPole.",
    )
    yield (
        config.learner != "deep" and (config.num_envs > 1 or config.device not in ("auto", "cpu")),
        f"the {config.learner} learner plays one game on the CPU. Use --preset {config.learner} and no --device.",
    )
    yield (
        not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", config.device),
        f"unknown device {config.device!r}. Use auto, cpu, cuda, cuda:N or mps.",
    )
