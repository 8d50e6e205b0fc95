"""Converts a policy's network to ONNX, and checks the result against torch."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from atari_dqn.environments import make_env, play_step
from atari_dqn.errors import UserError
from atari_dqn.evaluation.policy import Policy

CHECKED_STEPS = 64
TOLERANCE = 1e-4  # of the largest value


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise UserError(f"--onnx needs {', '.join(missing)}. Run: pip install {' '.join(missing)}")


def to_onnx(policy: Policy) -> bytes:
    import onnxruntime

    observations = _observations(policy)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of every torchvision operator that is absent
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                policy.network,
                (torch.from_numpy(observations[:2]),),
                input_names=["observations"],
                output_names=["q_values"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"torch cannot convert this network to ONNX ({cause}). Export it without --onnx.") from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which would publish the user's paths
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for batch in (observations[:1], observations):
        expected = policy.values(batch)
        difference = np.abs(session.run(None, {"observations": batch})[0] - expected).max()
        if not difference <= TOLERANCE * max(1, np.abs(expected).max()):
            raise UserError(f"the ONNX model's values differ from torch's by {difference:g}. Export it without --onnx.")
    return content


def _observations(policy: Policy) -> np.ndarray:
    with make_env(policy.config) as env:
        seen = [np.array(env.reset(seed=0)[0])]
        while len(seen) < CHECKED_STEPS:
            outcome = play_step(env, policy.act(seen[-1]), policy.config)
            seen.append(np.array(env.reset()[0]) if outcome.over else outcome.observation)
    return np.array(seen, policy.model.spaces.dtype)
