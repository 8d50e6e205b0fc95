from pathlib import Path

import pytest

from atari_dqn.commands import main
from atari_dqn.sweeps.grid import combine, read_axes


def members(games=("CartPole",), presets=(), seeds=(), varied=(), file=None, **settings):
    return combine(read_axes(games, presets, seeds, varied), settings, file, Path("runs"))


@pytest.mark.parametrize("typed", [["0", "1", "2"], ["0-2"], ["0,1,2"], ["0,", "1,", "2"], ["0..1", "1-2"], ["0 1 2"]])
def test_seeds_are_read_as_people_type_them(typed):
    assert [member.config.seed for member in members(seeds=typed)] == [0, 1, 2]


@pytest.mark.parametrize(("name", "size"), [("atari57", 57), ("atari49", 49), ("Atari100k", 26), ("atari5", 5)])
def test_a_set_stands_for_its_games(name, size):
    assert len(members([name])) == size


def test_a_game_named_twice_runs_once():
    assert len(members(["atari5", "Q*bert,battle_zone"])) == 5


def test_each_combination_has_the_folder_that_train_gives_it():
    found = members(["Pong"], ["dqn"], ["3"], ["double=false,true", "learning-rate=1e-4,0.5"])
    names = ["dqn", "dqn-learning_rate0.5", "dqn-double", "dqn-double-learning_rate0.5"]
    assert [member.path for member in found] == [Path("runs", name, "Pong", "seed3") for name in names]


@pytest.mark.parametrize("typed", ["hidden=64x64,32", "hidden=[64,64],[32]", "hidden=[64, 64], 32"])
def test_layers_can_be_varied(typed):
    assert [member.config.hidden for member in members(varied=[typed])] == [(64, 64), (32,)]


def test_a_file_gives_what_the_lists_leave_open():
    Path("mine.toml").write_text('game = "Pong"\nseed = 7\ngamma = 0.5\nn_step = 2')
    found = members([], varied=["gamma=0.1,0.2"], file=Path("mine.toml"), n_step="4")
    assert [(m.config.game, m.config.seed, m.config.gamma, m.config.n_step) for m in found] == [
        ("Pong", 7, 0.1, 4),
        ("Pong", 7, 0.2, 4),
    ]


def test_a_dry_run_lists_the_runs_and_writes_nothing(capsys):
    assert main(["sweep", "--game", "CartPole", "--seeds", "0-1", "--dry-run"]) == 0
    assert "cartpole/CartPole-v1/seed1" in capsys.readouterr().out
    assert not list(Path().iterdir())


def test_a_cluster_is_not_held_to_this_machines_memory_and_devices(capsys):
    big = ["--buffer-size", "100G", "--device", "cuda", "--time", "1-12:00:00"]
    assert main(["sweep", "--games", "CartPole", "--slurm", "--dry-run", *big]) == 0
    said = capsys.readouterr().err
    assert "2,160 minutes" in said
    assert "GPUs: 1" in said


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--games Brekout", "Did you mean Breakout"),
        ("--games Pong --presets dqn", "with game CartPole: preset dqn is for"),
        ("--seeds 4-1", "Write 1-4"),
        ("--seeds one", "seed must be a whole number"),
        ("--seeds -1", "seed must be between"),
        ("--seeds ,", "is empty"),
        ("--seeds 0-999999999999", "10,000 at most"),
        ("--games atari57 --seeds 0-99 --vary gamma=0.1,0.2", "10,000 at most"),
        ("--vary gamma", "has no values"),
        ("--vary gama=0.1,0.2", "Did you mean gamma"),
        ("--vary gamma=0.5,2", "gamma must be between"),
        ("--vary gamma=0.1 gamma=0.2", "varied twice"),
        ("--vary gamma=0.1,0.2 --gamma 0.3", "both set and varied"),
        ("--vary hidden=64,64", "hidden=64x64"),
        ("--vary seed=1,2", "Use --seeds"),
        ("--vary steps=1k,2k", "share a folder"),
        ("--vary replay=true,false --buffer-size 777", "with replay false: --buffer-size would have no effect"),
        ("--vary buffer_size=1k,100G", "Lower --buffer-size"),
        ("--partition main", "Add --slurm"),
        ("--slurm --partition a;b", "a name that sinfo lists"),
        ("--slurm --time 1", "5 minutes or more"),
        ("--slurm --time 4:00", "as in 90m"),
        ("--slurm --memory 8", "with its unit"),
        ("--slurm --runs-dir 100%j", "Choose another --runs-dir"),
        ("--slurm", "not on the PATH"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(typed, message, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert main(["sweep", "--games", "CartPole", *typed.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_a_folder_with_other_files_is_left_alone(capsys):
    folder = Path("runs/cartpole/CartPole-v1/seed1")
    folder.mkdir(parents=True)
    (folder / "thesis.tex").touch()
    assert main(["sweep", "--games", "CartPole", "--seeds", "0-1"]) == 2
    assert "choose another --runs-dir" in capsys.readouterr().err
    assert list(Path("runs").glob("*/*/*")) == [folder]


def test_a_file_cannot_hold_runs(capsys):
    Path("notes").touch()
    assert main(["sweep", "--games", "CartPole", "--runs-dir", "notes", "--dry-run"]) == 2
    assert "notes is a file, not a folder. Move that away, or choose another --runs-dir" in capsys.readouterr().err


def test_advice_names_the_flags_of_a_sweep(capsys):
    assert main(["sweep", "--seeds", "0", "--status"]) == 2
    assert "Add --games Breakout" in capsys.readouterr().err
