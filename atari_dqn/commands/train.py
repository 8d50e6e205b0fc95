"""Train an agent. The same command again continues its run. Settings come from the preset, then --config, then flags.
Counts may be written as 10M, 250k, 1e6 or 1_000_000."""

import argparse

from atari_dqn.commands.flags import add_setting_flags, given_settings
from atari_dqn.errors import UserError
from atari_dqn.runs import folder
from atari_dqn.settings.values import read_settings, to_toml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --game NAME [--preset NAME] [options]\n       %(prog)s --resume RUN [--steps TOTAL]"
    parser.add_argument("--config", type=folder.user_path, metavar="FILE", help="a TOML file of settings")
    parser.add_argument("--run-dir", metavar="DIR", help="the run's folder; by default runs/<name>/<game>/seed<N>")
    parser.add_argument("--resume", metavar="RUN", help="continue the run in this folder with its own settings")
    parser.add_argument("--fresh", action="store_true", help="move an earlier run aside and start again")
    parser.add_argument("--print-config", action="store_true", help="print the resolved settings as TOML, and stop")
    add_setting_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from atari_dqn.api import train
    from atari_dqn.runs.claim import require_same_settings
    from atari_dqn.settings.resolve import configure, reconfigure

    settings = given_settings(arguments)
    if arguments.resume:
        if arguments.run_dir or arguments.fresh:
            raise UserError("--resume continues the folder that it names. Leave out --run-dir and --fresh.")
        earlier = folder.Run.open(arguments.resume, to_train=True)
        config = reconfigure(earlier.config, (read_settings(arguments.config) if arguments.config else {}) | settings)
        require_same_settings(earlier, config)
    else:
        config = configure(file=arguments.config, **settings)
    if arguments.print_config:
        print(to_toml(config), end="")
        return

    result = train(config, arguments.resume or arguments.run_dir, fresh=arguments.fresh)
    summary = result.summary
    line = f"Trained for {summary['steps']:,} steps in {summary['seconds']:,.0f} s."
    if (closing := result.path / folder.FINAL_EVALUATION).exists():
        last = folder.read_json(closing)
        line += f" The last weights score {last['mean']:.1f} over {len(last['scores'])} games."
    if best := summary["best"]:
        line += f" The best, from step {best['step']:,}, scored {best['mean']:.1f}."
    print(f"{line}\n{result.path}")
