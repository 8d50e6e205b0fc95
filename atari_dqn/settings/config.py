"""The one list of settings. Flags, TOML keys, checks and the reference page are all made from it.

A step is one agent action, a frame is one emulator frame, and an update is one gradient step.
The defaults here are neutral: presets (`configs/`) choose the values that matter.
"""

import math
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal

MOST = 10**12
DEFAULT_EPISODES = 30  # games that `evaluate` plays


def setting(default: Any, group: str, meaning: str, low: float = 0, high: float = MOST, free: bool = False) -> Any:
    """A `free` setting may change on resume and never names a folder. All others identify the run."""
    return field(default=default, metadata={"group": group, "meaning": meaning, "range": (low, high), "free": free})


@dataclass(frozen=True)
class Custom:
    """A caller's own code. A run stores only its names."""

    env: Callable[..., Any] | None = None
    network: Callable[..., Any] | None = None
    loss: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Config:
    game: str = setting("", "run", "an Atari game (Breakout, 'Ms. Pac-Man') or a Gymnasium id with discrete actions")
    preset: str = setting("", "run", "the recipe to start from; by default, chosen by the game")
    seed: int = setting(0, "run", "seeds every random stream", high=2**63 - 1)
    steps: int = setting(0, "run", "stop at this total of steps (0: no limit)", free=True)
    episodes: int = setting(0, "run", "stop at this total of training games (0: no limit)", free=True)
    stop_score: float | None = setting(None, "run", "stop when an evaluation's mean reaches this", -math.inf, free=True)

    learner: Literal["deep", "linear", "tabular"] = setting("deep", "learning", "what holds the Q-values")
    gamma: float = setting(0.99, "learning", "discount per step", high=1)
    double: bool = setting(False, "learning", "use the Double Q-learning target")
    n_step: int = setting(1, "learning", "rewards summed before bootstrapping", 1, 100)
    n_step_later: int = setting(0, "learning", "fewer rewards to sum after n_step_until steps (0: no change)", high=100)
    n_step_until: int = setting(150_000, "learning", "steps for which n_step holds, if n_step_later is set", 1)
    loss: str = setting("huber", "learning", "huber or squared")
    optimizer: Literal["adam", "rmsprop"] = setting("adam", "learning", "rmsprop is the Nature paper's")
    learning_rate: float = setting(1e-3, "learning", "step size; alpha for the tabular and linear learners", high=1)
    optimizer_eps: float = setting(1e-8, "learning", "outside the root for adam, inside it for rmsprop", high=1)
    max_grad_norm: float = setting(0.0, "learning", "clip the gradient's norm to this (0: never)")
    batch_size: int = setting(32, "learning", "transitions per update", 1, 65_536)
    learning_starts: int = setting(0, "learning", "steps before the first update")
    train_every: int = setting(1, "learning", "steps between updates", 1, 1_000_000)
    gradient_steps: int = setting(1, "learning", "updates made each time", 1, 1024)
    replay: bool = setting(True, "learning", "sample from a memory; without, learn from the newest steps only")
    buffer_size: int = setting(100_000, "learning", "transitions that the replay memory holds", 1)
    prioritized: bool = setting(False, "learning", "sample transitions by the size of their last error")
    priority_alpha: float = setting(0.6, "learning", "the power of the error in a priority", high=1)
    priority_beta: float = setting(0.4, "learning", "the power of the importance weights, at first", high=1)
    priority_beta_steps: int = setting(0, "learning", "steps over which that power rises to 1 (0: it stays)")
    shift: int = setting(0, "learning", "move the screens of half the batches by up to this many pixels", high=16)
    reset_every: int = setting(0, "learning", "steps between resets towards the initial weights (0: never)")
    reset_until: int = setting(0, "learning", "the last step at which weights may be reset (0: no end)")
    target_network: bool = setting(True, "learning", "bootstrap from a slow copy; without, from the network itself")
    target_every: int = setting(1000, "learning", "steps between copies to the target network", 1)
    tau: float = setting(0.0, "learning", "move the target this far after every update (0: periodic copy)", high=1)

    network: str = setting("auto", "network", "auto: by the observation's shape; from Python, your own")
    hidden: tuple[int, ...] = setting((512,), "network", "units in each hidden dense layer, as in 128,128", 1, 16_384)
    initial_weights: Literal["torch", "xavier"] = setting("torch", "network", "xavier: uniform, with biases of zero")
    shared_bias: bool = setting(False, "network", "one output bias for all actions")
    dueling: bool = setting(False, "network", "two last hidden layers: one for the state's value, one for advantages")
    layer_norm: bool = setting(False, "network", "normalise each hidden dense layer before its ReLU")
    subtract_background: bool = setting(False, "network", "subtract the median screen of the first random steps")
    features: int = setting(512, "network", "features of the linear learner", 1, 1_000_000)

    random_steps: int = setting(0, "exploration", "steps of random play before the epsilon schedule starts")
    epsilon_schedule: Literal["linear", "exponential", "constant"] = setting(
        "linear", "exploration", "how epsilon goes from start to end; constant holds epsilon_end"
    )
    epsilon_start: float = setting(1.0, "exploration", "chance of a random action at first", high=1)
    epsilon_end: float = setting(0.05, "exploration", "chance of a random action in the end", high=1)
    epsilon_steps: int = setting(10_000, "exploration", "steps to reach the end, or the exponential's time constant", 1)
    search_after: int = setting(0, "exploration", "steps without a reward, then hold random actions (0: never)")

    sticky_actions: float = setting(0.0, "protocol", "chance that a frame repeats the previous input", high=1)
    mode: int | None = setting(None, "protocol", "the cartridge's game mode; by default its first", high=255)
    difficulty: int = setting(0, "protocol", "the console's difficulty switches", high=3)
    noop_max: int = setting(0, "protocol", "start games with 1 to this many idle frames (0: none)", high=10_000)
    frame_skip: int = setting(1, "protocol", "frames per step", 1, 60)
    frame_stack: int = setting(1, "protocol", "images that the network sees at once", 1, 16)
    max_frames: int = setting(108_000, "protocol", "cut a training game off here (0: never)", high=2**31 - 1)
    fire_on_reset: bool = setting(False, "protocol", "press FIRE on a game's first step")
    fire_after_life: bool = setting(False, "protocol", "press FIRE on the step after a lost life")
    terminal_on_life_loss: bool = setting(False, "protocol", "a lost life ends bootstrapping, but not the game")
    clip_rewards: bool = setting(False, "protocol", "learn from rewards clipped to [-1, 1]; scores stay raw")

    eval_every: int = setting(10_000, "evaluation", "steps between evaluations (0: never)", free=True)
    eval_episodes: int = setting(10, "evaluation", "games per evaluation", 1, 100_000, free=True)
    eval_epsilon: float = setting(0.0, "evaluation", "chance of a random action in evaluation", high=1)
    average_steps: int = setting(0, "evaluation", "save and score weights averaged over about this many steps (0: off)")
    eval_max_frames: int = setting(108_000, "evaluation", "cut an evaluation game off here", 1, 2**31 - 1)

    num_envs: int = setting(1, "streams", "games played side by side", 1, 256)
    block_steps: int = setting(1, "streams", "steps played with one set of weights; a multiple of num_envs", 1, 4096)
    actor_lag: int = setting(0, "streams", "blocks by which acting trails learning; 1 lets them overlap", high=1)
    precision: Literal["auto", "fp32", "bf16"] = setting(
        "auto", "streams", "auto: bf16 for convolutional networks on a processor that has it"
    )

    device: str = setting("auto", "machine", "auto, cpu, cuda, cuda:N or mps", free=True)
    cores: int = setting(0, "machine", "cores to use (0: all that this process may)", high=4096, free=True)
    checkpoint_seconds: float = setting(300.0, "machine", "seconds between checkpoints", 0.01, free=True)
    log_every: int = setting(1000, "machine", "steps between TensorBoard points", 1, free=True)
    video: bool = setting(True, "machine", "leave a video in the folder at the end", free=True)

    custom: Custom = field(default=Custom(), compare=False, repr=False)
    notes: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def batches_per_block(self) -> int:
        """At most."""
        return math.ceil(self.block_steps / self.train_every) * self.gradient_steps

    @property
    def uses_priorities(self) -> bool:
        return self.prioritized and self.replay

    @property
    def uses_background(self) -> bool:
        return self.subtract_background and self.network == "auto"

    def values(self) -> dict[str, Any]:
        """The settings as plain data. Those that are unset are left out, as TOML has no null."""
        return {name: value for name in SETTINGS if (value := getattr(self, name)) is not None}

    def differences(self, other: "Config") -> list[str]:
        """The settings that make `other` a different run."""
        return [name for name in IDENTIFYING if getattr(self, name) != getattr(other, name)]


SETTINGS: dict[str, Field] = {each.name: each for each in fields(Config) if each.metadata}
IDENTIFYING = [name for name, each in SETTINGS.items() if not each.metadata["free"]]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
