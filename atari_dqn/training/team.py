"""The players of all lanes, in this process or spread over others. Either way they play the same games."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from atari_dqn.environments import Spaces
from atari_dqn.replay import Transition
from atari_dqn.settings import Config
from atari_dqn.speed.worker import Host, InProcess, Worker
from atari_dqn.training.player import Episode, Player


class Team:
    def __init__(self, config: Config, spaces: Spaces, processes: int) -> None:
        lanes = range(config.num_envs)
        self._size = -(-len(lanes) // max(processes, 1))  # of a squad
        # A user's network or loss would make every process import torch.
        config = replace(config, custom=replace(config.custom, network=None, loss=None))
        host = Worker if processes else InProcess
        self._squads: list[Host] = [host(Squad, config, lanes[i : i + self._size]) for i in lanes[:: self._size]]
        self._playing: list[Host] = []
        self.observations = np.array(self._ask_all("observations"), spaces.dtype)  # what each lane now sees

    def start(self, steps_done: int, actions: list[int]) -> None:
        """Have the lanes whose turn it is, up to the last lane, take one action each."""
        self._first = first = steps_done % len(self.observations)
        moves: dict[int, list[tuple[int, int, int]]] = {}
        for turn, action in enumerate(actions):
            moves.setdefault((first + turn) // self._size, []).append((first + turn, action, steps_done + turn + 1))
        self._playing = [self._squads[number] for number in moves]
        for squad, its_moves in zip(self._playing, moves.values(), strict=True):
            squad.start("play", its_moves)

    def finish(self) -> list[tuple[Transition, Episode | None]]:
        """The transitions stay valid until the second `start` after this."""
        played: list[tuple[Transition, Episode | None]] = []
        for squad in self._playing:
            for transition, episode, observation in squad.finish():
                self.observations[self._first + len(played)] = observation
                played.append((transition, episode))
        return played

    def states(self) -> list[dict[str, Any]]:
        return copy.deepcopy(self._ask_all("states"))

    def restore(self, states: list[dict[str, Any]]) -> int:
        """Returns how many games could not be picked up where they were."""
        lost = self._ask_all("restore", states).count(False)
        self.observations[:] = self._ask_all("observations")
        return lost

    def _ask_all(self, method: str, *arguments: Any) -> list[Any]:
        for squad in self._squads:
            squad.start(method, *arguments)
        return [answer for squad in self._squads for answer in squad.finish()]

    def close(self) -> None:
        for squad in self._squads:
            squad.close()


class Squad:
    """The players of one process."""

    def __init__(self, config: Config, lanes: range) -> None:
        self._players = {lane: Player(config, lane) for lane in lanes}

    def play(self, moves: list[tuple[int, int, int]]) -> list[tuple[Transition, Episode | None, np.ndarray]]:
        players = self._players
        return [(*players[lane].play(action, step), players[lane].observation) for lane, action, step in moves]

    def observations(self) -> list[np.ndarray]:
        return [player.observation for player in self._players.values()]

    def states(self) -> list[dict[str, Any]]:
        return [player.state() for player in self._players.values()]

    def restore(self, states: list[dict[str, Any]]) -> list[bool]:
        return [player.restore(states[lane]) for lane, player in self._players.items()]

    def close(self) -> None:
        for player in self._players.values():
            player.env.close()
