"""Writes a model folder in the Hugging Face Hub's layout."""

import hashlib
import json
import os
import re
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from atari_dqn.errors import UserError
from atari_dqn.evaluation.api import evaluate
from atari_dqn.evaluation.onnx_model import require_onnx, to_onnx
from atari_dqn.evaluation.policy import Policy, action_names
from atari_dqn.evaluation.scores import Evaluation
from atari_dqn.evaluation.video import CannotDraw, record_sample
from atari_dqn.reports.words import plural
from atari_dqn.runs.files import require_folder, write_file, writing
from atari_dqn.runs.folder import WEIGHTS, read_json, user_path
from atari_dqn.settings.config import IDENTIFYING
from atari_dqn.settings.values import show

MANIFEST, CARD, REPLAY, ONNX, RESULTS = "config.json", "README.md", "replay.mp4", "model.onnx", "results.json"
FILES = (WEIGHTS["last"], CARD, REPLAY, ONNX, RESULTS, MANIFEST)
SEAL = "sha256_of_the_above"  # the last key of the manifest, which cannot list its own digest


def export(policy: Policy, output: str | Path, *, onnx: bool = False, episodes: int = 10) -> list[Path]:
    """Returns the files written. Of what the folder holds, only an earlier export's unedited files are replaced."""
    output, model = user_path(output), policy.model
    if onnx:
        require_onnx()
    require_folder(output, "--output")
    with writing(output):
        _refuse_to_overwrite(output)
    result = evaluate(policy, episodes)
    with writing(output):
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=output) as temporary:
            staged = Path(temporary)
            write_file(staged / WEIGHTS["last"], model.to_bytes())
            write_file(staged / RESULTS, result.to_json())
            if onnx:
                write_file(staged / ONNX, to_onnx(policy))
            try:
                record_sample(model, staged / REPLAY)
            except CannotDraw as reason:
                print(reason, file=sys.stderr)
            write_file(staged / CARD, model_card(result, {file.name for file in staged.iterdir()}))
            manifest = {
                "library_name": "atari-dqn",
                "settings": {name: value for name, value in model.config.values().items() if name in IDENTIFYING},
                "spaces": asdict(model.spaces) | {"actions": policy.action_names},
                "sha256": {file.name: _digest(file.read_bytes()) for file in sorted(staged.iterdir())},
            }
            write_file(staged / MANIFEST, _sealed(manifest))
            _refuse_to_overwrite(output)  # again, since the games took a while
            for name in FILES:
                if (staged / name).exists():
                    (staged / name).replace(output / name)
                else:
                    (output / name).unlink(missing_ok=True)
    return [output / name for name in FILES if (output / name).exists()]


def _refuse_to_overwrite(output: Path) -> None:
    try:
        manifest = read_json(output / MANIFEST)
        del manifest[SEAL]
        ours = {**manifest["sha256"], MANIFEST: _digest(_sealed(manifest))}
    except (UserError, KeyError, TypeError):
        ours = {}
    for file in (output / name for name in reversed(FILES)):  # the manifest first, as it vouches for the rest
        if os.path.lexists(file) and not (file.is_file() and ours.get(file.name) == _digest(file.read_bytes())):
            raise UserError(f"{file} was edited, or is not from an export. Move it, or choose another --output.")


def _sealed(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest | {SEAL: _digest(json.dumps(manifest).encode())}, indent=1).encode() + b"\n"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def model_card(result: Evaluation, files: set[str]) -> str:
    model, config = result.model, result.model.config
    task = "reinforcement-learning"
    scored = f"{result.mean:.2f}" + ("" if result.standard_error is None else f" +/- {result.standard_error:.2f}")
    label = "score" if result.standard_error is None else "mean score +/- standard error"
    metric = {"type": "mean_reward", "name": label, "value": scored}
    entry = {"task": {"type": task}, "dataset": {"name": config.game, "type": config.game}, "metrics": [metric]}
    header = {
        "library_name": "atari-dqn",
        "pipeline_tag": task,
        "tags": [task, "deep-reinforcement-learning", "dqn", config.game],
        "model-index": [{"name": config.preset, "results": [entry]}],
    }
    protocol = {name: show(value) for name, value in result.protocol.items() if value is not None}
    loading = 'atari_dqn.load("path/to/this/folder")'
    if config.network != "auto":
        loading = f'atari_dqn.load("path/to/this/folder", network=...)  # {_plain(config.network)} is not stored'
    method = "DQN" if config.learner == "deep" else "Q-learning"
    statistic = "" if result.standard_error is None else " (mean and standard error)"
    paragraphs = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),  # JSON is YAML
        f"# {'Double ' if config.double else ''}{method} on {_code(config.game)}",
        f"The {model.weights} weights of a run of atari-dqn's {_code(config.preset)} preset, from step {model.step:,}. "
        f"They score **{scored}**{statistic} over {plural(len(result.games), 'whole game')} on fresh seeds, "
        f"of which {sum(game.truncated for game in result.games)} reached a time limit.",
        "| protocol | value |\n|---|---|\n" + "\n".join(f"| {k} | {v} |" for k, v in protocol.items()),
        f"[Watch it play]({REPLAY})." if REPLAY in files else "",
        f"```python\nimport atari_dqn\n\npolicy = {loading}\naction = policy.act(observation, info)\n```",
        f"The network takes {_code(f'{model.spaces.dtype} {model.spaces.shape}')} and gives a value for each action: "
        f"{', '.join(map(_code, action_names(model)))}. `{MANIFEST}` has every setting, and `{RESULTS}` every score.",
        f"`{ONNX}` maps a batch of `observations` to `q_values`. It holds no preprocessing." if ONNX in files else "",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _plain(text: str) -> str:
    return re.sub(r"[`\s]+", " ", text)


def _code(text: str) -> str:
    """In a code span that it cannot close, a user's name is never read as Markdown or HTML."""
    return f"`{_plain(text)}`"
