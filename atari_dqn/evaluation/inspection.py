"""Draws, beside the game, what the network sees and what it makes of it."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
import torch

from atari_dqn.evaluation.policy import action_names
from atari_dqn.runs.models import Model

HEIGHT, WIDTH, MARGIN = 630, 720, 16  # pixels
TILE = 168
LEFT, RIGHT = MARGIN, 376  # the two columns
COLUMN = WIDTH - MARGIN - RIGHT
HISTORY = 300  # steps
BACKGROUND, TEXT, DIM, ACCENT = (24, 24, 28), (230, 230, 230), (110, 115, 130), (255, 170, 50)
BAR = 140  # pixels, at the longest


class Inspector:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = action_names(model)
        self._history: deque[float] = deque(maxlen=HISTORY)
        self._steps = 0
        self._blank = np.full((HEIGHT, WIDTH, 3), BACKGROUND, np.uint8)
        self._panel = self._blank

    def beside(self, picture: np.ndarray) -> np.ndarray:
        zoom = HEIGHT / max(picture.shape[:2])
        method = cv2.INTER_NEAREST if zoom >= 1 else cv2.INTER_AREA
        zoom = int(zoom) or zoom
        picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=method)
        spare = HEIGHT - len(picture)
        padded = cv2.copyMakeBorder(
            picture, spare // 2, spare - spare // 2, 0, 0, cv2.BORDER_CONSTANT, value=BACKGROUND
        )
        return np.hstack([padded, self._panel])

    def look(self, observation: np.ndarray, action: int, points: float) -> None:
        """Draw the panel for the step in which `action` is played."""
        observation = np.asarray(observation)
        values, saliency = values_and_saliency(self._model, observation)
        self._history.append(float(values.max()))
        self._steps += 1
        self._panel = self._blank.copy()
        self._text(f"step {self._steps:,}    score {points:.6g}", LEFT, 24)
        if observation.ndim == 3:
            self._images(observation, saliency)
        elif observation.ndim == 1:
            shown = [f"x[{index}]" for index in range(min(len(observation), 12))]
            inputs, saliency = observation[: len(shown)], saliency[: len(shown)]
            self._bars("What the network sees", shown, inputs, 0.5, 0.5 + _shares(inputs) / 2, (LEFT, 52, 170))
            self._bars("Saliency: gradient of the best value", shown, saliency, 0, _shares(saliency), (RIGHT, 52, 170))
        else:
            self._text(f"The table looks up state {observation}", LEFT, 52)
        ends = _shares(values - values.min())  # from zero, values this close would look alike
        self._bars("Q-values, and the action played", self._names, values, 0, ends, (LEFT, 262, 344), action)
        self._curve(*((530, 84) if observation.ndim == 3 else (262, 344)))

    def _images(self, stack: np.ndarray, saliency: np.ndarray) -> None:
        self._text("What the network sees, oldest first", LEFT, 52)
        low, high = (0, self._model.spaces.high) if stack.dtype == np.uint8 else (stack.min(), stack.max())
        grey = (stack - low) * (255 / (high - low or 1))
        for index, frame in enumerate(grey[-4:]):
            self._paste(frame, LEFT + index * (TILE + 5), 62, TILE)
        self._text("Saliency: gradient of the best value", RIGHT, 262)
        heat = cv2.GaussianBlur(saliency.sum(0), (0, 0), len(stack[0]) / 84)
        heat = (heat / (heat.max() or 1))[..., None] ** 2
        self._paste(0.7 * grey[-1, ..., None] * (1 - heat) + heat * ACCENT, RIGHT, 272, 232)

    def _paste(self, image: np.ndarray, x: int, y: int, size: int) -> None:
        tile = cv2.resize(image.astype(np.uint8), (size, size), interpolation=cv2.INTER_NEAREST)
        self._panel[y : y + size, x : x + size] = np.atleast_3d(tile)

    def _bars(
        self,
        title: str,
        names: Sequence[str],
        values: np.ndarray,
        start: float,
        ends: np.ndarray,
        place: tuple[int, int, int],
        marked: int = -1,
    ) -> None:
        """Bars run from an axis at `start` to their `ends`, both as shares of the room."""
        x, y, height = place
        self._text(title, x, y)
        row = min(28, height / len(names))
        size = min(0.45, row / 36)
        axis, *tips = (x + 188 + round(BAR * share) for share in np.nan_to_num([start, *ends]))
        for index, name in enumerate(names):
            base = round(y + 4 + row * (index + 1))
            colour = ACCENT if index == marked else TEXT
            self._text(name, x, base, colour, size)
            self._text(f"{values[index]:.4g}", x + 118, base, colour, size)
            corners = (axis, base - round(row / 2)), (tips[index], base)
            cv2.rectangle(self._panel, *corners, ACCENT if index == marked else DIM, cv2.FILLED)
        cv2.line(self._panel, (axis, y + 10), (axis, base + 4), TEXT)

    def _curve(self, y: int, height: int) -> None:
        history = np.nan_to_num(self._history)
        self._text(f"Value over time: {history.min():.3g} to {history.max():.3g}", RIGHT, y)
        top, bottom = y + 10, y + height
        cv2.rectangle(self._panel, (RIGHT, top), (RIGHT + COLUMN, bottom), DIM)
        xs = RIGHT + np.arange(len(history)) * COLUMN / max(len(history), HISTORY / 5)
        ys = bottom - 4 - (history - history.min()) / (np.ptp(history) or 1) * (bottom - top - 8)
        cv2.polylines(self._panel, [np.stack([xs, ys], 1).astype(np.int32)], False, ACCENT, 1, cv2.LINE_AA)

    def _text(self, text: str, x: int, y: int, colour: tuple[int, int, int] = TEXT, size: float = 0.5) -> None:
        cv2.putText(self._panel, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)


def _shares(values: np.ndarray) -> np.ndarray:
    """Of the largest size among them."""
    return values / (np.abs(values).max() or 1)


def values_and_saliency(model: Model, observation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Q-values, and the size of the best one's gradient at each input (Simonyan et al. 2014)."""
    batch = torch.tensor(observation[None])
    if not observation.ndim:  # a table has no gradient
        return model.network(batch)[0].numpy(), np.zeros(())
    with torch.enable_grad():
        batch = batch.float().requires_grad_()
        values = model.network(batch)[0]
        (gradient,) = torch.autograd.grad(values.max(), batch, materialize_grads=True)
    return values.detach().numpy(), gradient[0].abs().numpy()
