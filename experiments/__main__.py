"""The command line interface, with one subcommand per experiment."""

import argparse
import sys
from pathlib import Path

from experiments.bouttefroy import mean_rate, natural_light, saturation, sine, vanishing
from experiments.harville import (
    absorption,
    approximations,
    camouflage,
    causes,
    chroma,
    grid,
    real_clips,
    stereo,
)
from figureground import Error, scenes

SIMULATED_EXPERIMENTS = {
    "harville-grid": grid,
    "harville-absorption": absorption,
    "harville-camouflage": camouflage,
    "harville-causes": causes,
    "harville-approximations": approximations,
    "harville-stereo": stereo,
}
REAL_DATA_EXPERIMENTS = {
    "harville-real-clips": real_clips,
    "harville-chroma": chroma,
    "bouttefroy-vanishing": vanishing,
    "bouttefroy-saturation": saturation,
    "bouttefroy-sine": sine,
    "bouttefroy-natural-light": natural_light,
    "bouttefroy-mean-rate": mean_rate,
}

_DATA_HELP = "the directory of real clips; experiments/README.md lists their sources"


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m experiments")
    commands = parser.add_subparsers(dest="name", required=True, metavar="EXPERIMENT")
    for name, experiment in (SIMULATED_EXPERIMENTS | REAL_DATA_EXPERIMENTS).items():
        summary = experiment.__doc__.partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=experiment.__doc__)
        if name in SIMULATED_EXPERIMENTS:
            command.add_argument(
                "--seed", type=int, default=0, help="the random seed of the simulated room"
            )
        else:
            command.add_argument("data", type=Path, help=_DATA_HELP)
        command.add_argument(
            "--out",
            type=Path,
            default=Path("out/experiments"),
            help="the output directory (default: %(default)s)",
        )
    return parser


def main(arguments: list[str] | None = None) -> None:
    options = _make_parser().parse_args(arguments)
    try:
        # Create the directory first, so that a bad path fails before minutes of computation.
        options.out.mkdir(parents=True, exist_ok=True)
        if options.name in SIMULATED_EXPERIMENTS:
            room = scenes.make("room", seed=options.seed)
            result = SIMULATED_EXPERIMENTS[options.name].run_experiment(room)
        else:
            result = REAL_DATA_EXPERIMENTS[options.name].run_experiment(options.data)
        paths = result.save(options.out, options.name)
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
    print(result.to_markdown())
    print("Wrote", *paths)


if __name__ == "__main__":
    main()
