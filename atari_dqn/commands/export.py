"""Write a folder in the Hugging Face Hub's layout: weights, settings, scores, a model card and a video."""

import argparse
from pathlib import Path

from atari_dqn.commands.evaluate import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, episodes=10)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--onnx", action="store_true", help="add model.onnx, checked against torch")


def run(arguments: argparse.Namespace) -> None:
    from atari_dqn.evaluation.api import load
    from atari_dqn.evaluation.export import export

    policy = load(arguments.model, arguments.weights)
    print(*export(policy, arguments.output, onnx=arguments.onnx, episodes=arguments.episodes), sep="\n")
