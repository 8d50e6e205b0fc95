import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from atari_dqn import Policy, UserError, evaluate, load
from atari_dqn.commands import main
from atari_dqn.evaluation import onnx_model
from atari_dqn.evaluation.export import export, model_card
from support import Corridor

EXPORT = ["export", "run", "--output", "hub", "--episodes", "1"]


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_an_export_loads_and_its_onnx_model_takes_any_batch(breakout, saved):
    onnxruntime = pytest.importorskip("onnxruntime")
    saved(Policy(replace(breakout.model, config=replace(breakout.config, eval_max_frames=40))))
    assert main([*EXPORT, "--onnx"]) == 0
    files = contents("hub")
    assert set(files) == {"README.md", "config.json", "model.onnx", "model.safetensors", "replay.mp4", "results.json"}
    assert b"networks.py" not in files["model.onnx"]
    stacks = np.random.default_rng(0).integers(256, size=(5, 4, 84, 84), dtype=np.uint8)
    (values,) = onnxruntime.InferenceSession("hub/model.onnx").run(["q_values"], {"observations": stacks})
    assert np.allclose(values, breakout.values(stacks), atol=1e-4)
    assert np.array_equal(load("hub").values(stacks), breakout.values(stacks))
    assert json.loads(files["results.json"]) == evaluate("hub", 1).to_dict()


def test_the_background_travels_with_the_model(untrained):
    onnxruntime = pytest.importorskip("onnxruntime")
    policy = untrained("Pong", preset="quick", eval_max_frames=40)
    stacks = np.random.default_rng(0).integers(256, size=(5, 4, 84, 84), dtype=np.uint8)
    without = policy.values(stacks)
    policy.network.background.copy_(torch.from_numpy(stacks[0]))
    expected = policy.values(stacks)
    export(policy, "hub", episodes=1, onnx=True)
    (values,) = onnxruntime.InferenceSession("hub/model.onnx").run(["q_values"], {"observations": stacks})
    assert np.allclose(values, expected, atol=1e-4) and not np.allclose(without, expected, atol=0.1)
    assert np.array_equal(load("hub").values(stacks), expected)


def test_only_an_earlier_exports_unedited_files_are_replaced(cartpole, saved, capsys):
    saved(cartpole)
    Path("hub").mkdir()
    Path("hub/notes.txt").write_text("mine")
    assert main(EXPORT) == main([*EXPORT, "--weights", "last"]) == 0
    assert (load("hub").model.step, Path("hub/notes.txt").read_text()) == (200, "mine")
    Path("hub/README.md").write_text("edited")
    before = contents("hub"), contents("run")
    assert main(EXPORT) == main(["export", "run", "--output", "run"]) == 2
    assert main(["export", "run", "--output", "hub/notes.txt"]) == 2
    assert "README.md was edited" in capsys.readouterr().err
    assert (contents("hub"), contents("run")) == before


def test_a_missing_extra_is_named(cartpole, saved, capsys, monkeypatch):
    saved(cartpole)
    monkeypatch.setattr(onnx_model, "find_spec", lambda name: None)
    assert main([*EXPORT, "--onnx"]) == 2
    assert "pip install onnx onnxscript onnxruntime" in capsys.readouterr().err
    assert not Path("hub").exists()


def test_a_game_that_cannot_be_drawn_is_exported_without_a_video(untrained):
    export(untrained(Corridor), "hub")
    assert "replay.mp4" not in contents("hub")
    assert b"replay.mp4" not in contents("hub")["README.md"]


def test_names_in_a_card_stay_text(cartpole):
    result = evaluate(cartpole, 1)
    config = replace(cartpole.config, game="a`\n---\n<b>: [x](y)")
    card = model_card(replace(result, model=replace(result.model, config=config)), set())
    _, header, body = card.split("---\n", 2)
    assert json.loads(dict(line.split(": ", 1) for line in header.splitlines())["tags"])[-1] == config.game
    assert "on `a --- <b>: [x](y)`\n" in body


@pytest.mark.parametrize(("old", "new"), [('"gamma"', '"mine": 1, "gamma"'), ("\n ", "\n  "), ("{", "")])
def test_an_edited_config_is_kept(untrained, old, new):
    policy, file = untrained(Corridor), Path("hub/config.json")
    export(policy, "hub", episodes=1)
    file.write_text(file.read_text().replace(old, new))
    before = contents("hub")
    with pytest.raises(UserError, match=r"config\.json was edited"):
        export(policy, "hub", episodes=1)
    assert contents("hub") == before


def test_a_refusal_leaves_no_folder(cartpole, saved):
    saved(cartpole)
    assert main(["export", "run", "--output", "~nouser/x", "--episodes", "0"]) == 2
    assert list(Path().iterdir()) == [Path("run")]


def test_a_card_suits_its_game_and_its_number_of_games(cartpole):
    one, two = (model_card(evaluate(cartpole, games), set()) for games in (1, 2))
    assert "** over 1 whole game on" in one
    assert "(mean and standard error) over 2 whole games" in two
    assert "| max_frames | 500 |" in one
    assert "`LEFT`, `RIGHT`" in one
    assert not any(words in one for words in ("standard error", "fire", "sticky"))
