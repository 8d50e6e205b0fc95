"""A run that was stopped, in any way, ends with the same bits as one that was not."""

import os
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch

from atari_dqn import UserError, configure, load, train
from atari_dqn.commands import main
from atari_dqn.errors import Interrupted
from atari_dqn.machine import usable_cores
from atari_dqn.runs.archive import is_intact, read_state, write_state
from atari_dqn.training import session
from atari_dqn.training.loop import DeepTrainer
from support import SMALL_ATARI, SMALL_VECTOR, Corridor, flags, outcome, points, rows, start_training, summary, wait_for

ATARI = SMALL_ATARI | {"eval_every": 120, "eval_episodes": 1, "cores": 1}
CARTPOLE = {"game": "CartPole", **SMALL_VECTOR}
CASES = {
    "Breakout": {"game": "Breakout", **ATARI},
    "sticky Qbert": {"game": "Qbert", "sticky_actions": 0.25, "double": True, "optimizer": "rmsprop", **ATARI},
    "quick Pong": {"game": "Pong", "preset": "quick", **ATARI, "random_steps": 30, "average_steps": 40},
    "searching": {"game": "Asterix", **ATARI, "search_after": 25},
    "no need to search": CARTPOLE | {"search_after": 15, "num_envs": 1, "random_steps": 0},
    "CartPole": CARTPOLE,
    "prioritised": CARTPOLE | {"prioritized": True, "priority_beta_steps": 250, "dueling": True, "layer_norm": True},
    "fewer rewards later": CARTPOLE | {"n_step": 5, "n_step_later": 2, "n_step_until": 150},
    "resets": {"game": "Breakout", **ATARI, "reset_every": 60, "reset_until": 240},
    "LunarLander": {"game": "LunarLander", **SMALL_VECTOR, "num_envs": 2, "block_steps": 2},
    "soft target": {"game": "CartPole", "preset": "cartpole-tutorial", **SMALL_VECTOR, "target_every": 1000},
    "tabular": {"game": "FrozenLake", "double": True, "eval_every": 100, "eval_episodes": 3, "video": False},
    "linear": {"game": "CartPole", "preset": "linear", "eval_every": 100, "eval_episodes": 3, "video": False},
}
OUTSIDE = {}  # what a user's code depends on without the run knowing
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def run(settings, path, **more):
    return train(configure(**settings | more), path).path


@pytest.mark.parametrize("case", CASES)
def test_extending_a_run_equals_running_it_straight(case):
    straight = outcome(run(CASES[case], "straight", steps=310))
    assert straight["episodes"] and straight["evaluations.csv"].count(b"\n") > 2
    # Before learning starts and inside a block, on an evaluation, and after the ring wraps.
    for steps in (21, CASES[case]["eval_every"], 203, 310):
        assert summary(run(CASES[case], "pieces", steps=steps))["steps"] == steps
    assert outcome("pieces") == straight


def test_a_total_of_episodes_stops_exactly_and_extends():
    run(CARTPOLE, "pieces", episodes=3)
    assert [row["step"] for row in rows("pieces/episodes.csv")][2:] == [str(summary("pieces")["steps"])]
    assert outcome(run(CARTPOLE, "pieces", episodes=12)) == outcome(run(CARTPOLE, "straight", episodes=12))


def test_a_run_stops_at_its_target_score():
    path = run(CARTPOLE, "run", stop_score=5)
    assert (summary(path)["steps"], summary(path)["status"]) == (100, "finished")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_network_with_dropout_and_buffers_resumes_exactly(device):
    def noisy(shape, actions):
        layers = torch.nn.Linear(shape[0], 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(), torch.nn.Linear(8, actions)
        return torch.nn.Sequential(*layers)

    settings = {key: value for key, value in CARTPOLE.items() if key != "hidden"} | {"network": noisy, "device": device}
    run(settings, "pieces", steps=130)
    assert outcome(run(settings, "pieces", steps=260)) == outcome(run(settings, "straight", steps=260))


def never_the_same(shape, actions):
    network = torch.nn.Linear(shape[0], actions)
    torch.nn.init.constant_(network.bias, OUTSIDE["bias"])
    return network


def test_a_resumed_run_resets_to_the_weights_that_it_began_with(monkeypatch):
    settings = {"game": "CartPole", "network": never_the_same, "reset_every": 100, "learning_starts": 40}
    settings |= {"train_every": 4, "gradient_steps": 1, "eval_every": 0, "video": False}
    monkeypatch.setitem(OUTSIDE, "bias", 1.0)
    straight = outcome(run(settings, "straight", steps=300))
    run(settings, "pieces", steps=80)
    monkeypatch.setitem(OUTSIDE, "bias", 2.0)
    assert outcome(run(settings, "pieces", steps=300)) == straight


def test_a_finished_run_says_so_and_a_moved_one_extends(capsys):
    before = outcome(run(CARTPOLE, "here", steps=150))
    assert main(["train", "--run-dir", "here", "--steps", "150", *flags(CARTPOLE)]) == 0
    assert "already finished" in capsys.readouterr().err
    assert outcome("here") == before
    shutil.move("here", "the new pläce")
    assert main(["train", "--resume", "the new pläce", "--steps", "300"]) == 0
    assert outcome("the new pläce") == outcome(run(CARTPOLE, "straight", steps=300))


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGHUP"])
@pytest.mark.parametrize("during", ["training", "evaluation", "closing evaluation"])
def test_a_stop_signal_saves_and_changes_nothing(name, during, monkeypatch):
    number = getattr(signal, name)
    previous = signal.signal(number, signal.default_int_handler)
    module, hooked = (DeepTrainer, "latest_update") if during == "training" else (session, "score")
    original, calls = getattr(module, hooked), iter(range(1, 100))

    def interrupting(*arguments):
        if next(calls) == (3 if during == "closing evaluation" else 2):
            signal.raise_signal(number)
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=name):
        patch.setattr(module, hooked, interrupting)
        run(CARTPOLE, "stopped", steps=250)
    assert signal.signal(number, previous) is signal.default_int_handler
    assert summary("stopped")["status"] == "interrupted"
    assert summary("stopped")["checkpoint_step"] == summary("stopped")["steps"] > 0
    assert outcome(run(CARTPOLE, "stopped", steps=250)) == outcome(run(CARTPOLE, "straight", steps=250))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix
@pytest.mark.skipif(usable_cores() < 2, reason="needs a worker process")
def test_two_processes_survive_ctrl_c_a_dead_worker_and_a_kill_inside_a_checkpoint():
    settings = CASES["sticky Qbert"] | {"steps": 900, "cores": 2, "checkpoint_seconds": 0.01, "eval_every": 450}
    path = Path("run")

    def started():
        count = len(list(path.glob("checkpoint/0*"))) and int(max(path.glob("checkpoint/0*")).name)
        process = start_training(settings, path)
        wait_for(lambda: (path / "checkpoint" / f"{count + 2:08d}").exists(), process)
        (worker,) = psutil.Process(process.pid).children()
        return process, worker

    process, worker = started()
    with pytest.raises(UserError, match="another process is training"):
        run(settings, path)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert "Stopped by SIGINT and saved" in process.communicate()[1]
    assert process.returncode == 130

    process, worker = started()
    worker.kill()
    error = process.communicate()[1]
    assert "worker process died" in error and "Traceback" not in error
    assert process.returncode == 2

    shared_memory = set(Path("/dev/shm").glob("*"))
    process, worker = started()
    wait_for((path / "checkpoint" / "partial").exists, process)
    process.kill()
    process.communicate()
    wait_for(lambda: not is_alive(worker))
    assert set(Path("/dev/shm").glob("*")) <= shared_memory

    calm = settings | {"checkpoint_seconds": 300, "cores": 1}
    assert outcome(run(calm, path)) == outcome(run(calm, "straight"))
    assert len(set(logged := [point[:2] for point in points(path)])) == len(logged)


def flip_a_bit(path, share=0.5):
    data = bytearray(path.read_bytes())
    data[int(share * len(data))] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("file", ["state.zip", "actor.zip"])
@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: os.truncate(path, 1000)])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(file, damage, capsys):
    for steps in (50, 120, 220):
        run(CARTPOLE, "run", steps=steps)
    older, newer = sorted(Path("run/checkpoint").iterdir())
    damage(newer / file)
    shutil.copytree("run", "hopeless")
    run(CARTPOLE, "run", steps=300)
    assert "is damaged" in (messages := capsys.readouterr().err) and "Resuming from step 120" in messages
    assert outcome("run") == outcome(run(CARTPOLE, "straight", steps=300))

    damage(Path("hopeless/checkpoint", older.name, file))
    before = outcome("hopeless")
    with pytest.raises(UserError, match=r"no checkpoint in .* is intact"):
        run(CARTPOLE, "hopeless", steps=300)
    shutil.rmtree("hopeless/checkpoint")
    with pytest.raises(UserError, match="is gone"):
        run(CARTPOLE, "hopeless", steps=300)
    assert outcome("hopeless") == before


def test_no_flipped_bit_of_an_archive_changes_what_is_read():
    path = Path("archive")
    write_state(path, {"array": np.arange(3), "chunks": [b"ab", b"c"], "number": 2**100})
    whole = path.read_bytes()
    for position in range(len(whole)):
        for bit in (1, 8, 128):
            path.write_bytes(whole[:position] + bytes([whole[position] ^ bit]) + whole[position + 1 :])
            if is_intact(path):
                state = read_state(path)
                assert (state["array"].tolist(), state["chunks"], state["number"]) == ([0, 1, 2], [b"ab", b"c"], 2**100)


@posix
def test_a_failed_write_is_explained_and_the_last_checkpoint_resumes():
    import resource

    run(CARTPOLE, "run", steps=100)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # the logs fit, and a checkpoint does not
    try:
        with pytest.raises(UserError, match=r"cannot write .*checkpoint.*Free some disk space"):
            run(CARTPOLE, "run", steps=200)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in Path("run/checkpoint").iterdir()] == ["00000001"]
    assert outcome(run(CARTPOLE, "run", steps=300)) == outcome(run(CARTPOLE, "straight", steps=300))


def test_logs_that_a_spreadsheet_saved_again_are_put_right():
    log = run(CARTPOLE, "run", steps=150) / "episodes.csv"
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n").replace(b",", b";"))
    assert outcome(run(CARTPOLE, "run", steps=300)) == outcome(run(CARTPOLE, "straight", steps=300))


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_state(monkeypatch):
    monkeypatch.setitem(OUTSIDE, "factor", 1)

    def fragile(predicted, targets):
        return (predicted - targets).square().mean() * OUTSIDE["factor"]

    settings = CARTPOLE | {"loss": fragile}
    model = (run(settings, "run", steps=100) / "model.safetensors").read_bytes()
    OUTSIDE["factor"] = np.nan
    with pytest.raises(UserError, match="became nan"):
        run(settings, "run", steps=300)
    assert summary("run")["status"] == "failed"
    assert Path("run/model.safetensors").read_bytes() == model
    OUTSIDE["factor"] = 1
    assert outcome(run(settings, "run", steps=300)) == outcome(run(settings, "straight", steps=300))


def test_a_game_that_plays_out_differently_is_truncated(capsys, monkeypatch):
    monkeypatch.setitem(OUTSIDE, "offset", 0)

    def drifting():
        return gym.wrappers.TransformObservation(Corridor(50), lambda position: position + OUTSIDE["offset"], None)

    settings = SMALL_VECTOR | {"game": drifting, "num_envs": 1, "block_steps": 1}
    run(settings, "run", steps=70)
    OUTSIDE["offset"] = 1
    run(settings, "run", steps=130)
    assert "1 of the games in progress played out differently" in capsys.readouterr().err
    assert [(row["step"], row["length"]) for row in rows("run/episodes.csv")] == [("50", "50"), ("120", "50")]


def test_other_libraries_are_named_and_the_run_continues(capsys, monkeypatch):
    run(CARTPOLE, "run", steps=100)
    assert "bit-exact" not in capsys.readouterr().err
    versions = session.library_versions()
    monkeypatch.setattr(session, "library_versions", lambda: versions | {"torch": "99.0"})
    run(CARTPOLE, "run", steps=200)
    assert f"no longer bit-exact for certain: torch {versions['torch']} is now 99.0" in capsys.readouterr().err
    assert summary("run")["steps"] == 200


def test_running_short_of_memory_saves_and_stops(monkeypatch):
    readings = iter([1e10] * 10)
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"only 1 MB of memory is left.*saved at step"):
        patch.setattr(session, "TICK", 0)
        patch.setattr(session, "available_memory", lambda: next(readings, 1e6))
        run(CARTPOLE, "run", steps=300)
    assert 0 < summary("run")["checkpoint_step"] == summary("run")["steps"] < 300
    assert outcome(run(CARTPOLE, "run", steps=300)) == outcome(run(CARTPOLE, "straight", steps=300))


def after_some_steps(monkeypatch, action):
    original, calls = DeepTrainer.latest_update, iter(range(1000))

    def hooked(*arguments):
        if next(calls) == 6:
            action()
        return original(*arguments)

    monkeypatch.setattr(session, "TICK", 0)
    monkeypatch.setattr(DeepTrainer, "latest_update", hooked)


def test_logs_that_are_replaced_or_deleted_during_training_lose_no_row(monkeypatch):
    def meddle():
        shutil.copy("run/episodes.csv", "copy")
        Path("copy").replace("run/episodes.csv")
        Path("run/values.csv").unlink()

    after_some_steps(monkeypatch, meddle)
    assert outcome(run(CARTPOLE, "run", steps=400)) == outcome(run(CARTPOLE, "straight", steps=400))


def test_a_folder_that_moves_during_training_is_not_made_again(monkeypatch):
    run(CARTPOLE, "run", steps=50)
    after_some_steps(monkeypatch, lambda: shutil.move("run", "moved"))
    with pytest.raises(UserError, match="was moved"):
        run(CARTPOLE, "run", steps=400)
    assert not Path("run").exists()
    assert outcome(run(CARTPOLE, "moved", steps=400)) == outcome(run(CARTPOLE, "straight", steps=400))


def test_a_running_tensorboard_keeps_its_file_across_a_clean_resume():
    (events,) = run(CARTPOLE, "run", steps=100).glob("events.*")
    with events.open("rb") as followed:
        before = followed.read()
        run(CARTPOLE, "run", steps=200)
        assert before + followed.read() == events.read_bytes() != before


def test_an_edited_config_is_refused_and_a_lost_summary_is_rebuilt(capsys):
    file = run(CARTPOLE, "run", steps=100) / "config.toml"
    original = file.read_text()
    file.write_text(original.replace("buffer_size = 150", "buffer_size = 64"))
    assert main(["train", "--resume", "run", "--steps", "200"]) == 2
    assert "buffer_size is 150 there, 64 here" in capsys.readouterr().err
    file.write_text(original)
    Path("run/summary.json").unlink()
    assert main(["train", "--resume", "run", "--steps", "200"]) == 0
    assert outcome("run") == outcome(run(CARTPOLE, "straight", steps=200))


def test_extending_without_evaluation_makes_the_last_weights_the_default():
    run(CARTPOLE, "run", steps=100)
    assert main(["train", "--resume", "run", "--steps", "200", "--eval-every", "0"]) == 0
    assert load("run").model.step == 200
    assert not Path("run/final_evaluation.json").exists()
