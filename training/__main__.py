"""Train the network of `auto`. See README.md in this directory."""

import argparse
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from training.batches import create_workers, make_clip, stack_clips
from training.network import Architecture, Network, export_weights
from training.recordings import cut_clip, load_recording
from training.rollout import ReplayBuffer, roll_out
from training.synthetic.sampling import Sampler
from training.trainer import Trainer, schedule_learning_rate

_DEFAULTS = {
    "cuda": {"shape": (80, 128, 160), "clips": 200, "cycles": 200, "batch": 64, "capacity": 40_000},
    "cpu": {"shape": (46, 96, 128), "clips": 25, "cycles": 42, "batch": 16, "capacity": 14_000},
}
_FREEZE_PROGRESS = 0.8
_STORED_FRACTIONS = {"cuda": 0.2, "cpu": 0.36}


def parse_arguments(device, arguments=None):
    parser = argparse.ArgumentParser(
        "python -m training", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("output", type=Path, help="the directory for checkpoint.pt and weights.npz")
    add("--seed", type=int, default=0, help="the seed of the scenes and the initial weights")
    add("--rounds", type=int, default=250, help="rounds of rendering, rollout and gradient steps")
    add("--clips", type=int, help="the clips in a round")
    add("--shape", type=int, nargs=3, help="the frames, height and width of a clip")
    add("--cycles", type=int, help="the cycles of seven gradient steps in a round")
    add("--batch", type=int, help="the examples in a gradient step")
    add("--capacity", type=int, help="the examples in the replay buffer")
    add("--learning-rate", type=float, default=4e-3, help="the peak learning rate")
    add("--initial", type=Path, help="a checkpoint whose network is fine-tuned")
    add("--recordings", type=Path, nargs="*", default=[], help="labeled sequences to mix in")
    add("--recorded-fraction", type=float, default=0.25, help="their fraction of the clips")
    parser.set_defaults(**_DEFAULTS[device])
    return parser.parse_args(arguments)


def save_checkpoint(trainer, round_count, directory):
    directory.mkdir(parents=True, exist_ok=True)
    state = {"network": trainer.network.state_dict(), "optimizer": trainer.optimizer.state_dict()}
    torch.save(state | {"round_count": round_count}, directory / "checkpoint.tmp")
    (directory / "checkpoint.tmp").replace(directory / "checkpoint.pt")
    np.savez(directory / "weights.npz", **export_weights(trainer.network))


def restore_checkpoint(trainer, options, device):
    """Resume from the output directory, or start from `--initial`. Return the finished rounds."""
    if (path := options.output / "checkpoint.pt").exists():
        checkpoint = torch.load(path, device)
        trainer.network.load_state_dict(checkpoint["network"])
        trainer.optimizer.load_state_dict(checkpoint["optimizer"])
        return checkpoint["round_count"]
    if options.initial:
        trainer.network.load_state_dict(torch.load(options.initial, device)["network"])
    return 0


def train_network(options, device):
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    network = Network(Architecture()).to(device, memory_format=torch.channels_last)
    trainer = Trainer(network, ReplayBuffer(options.capacity), options.batch)
    first_round = restore_checkpoint(trainer, options, device)
    recordings = [load_recording(directory, device) for directory in options.recordings]
    recorded_count = round(options.recorded_fraction * options.clips) if recordings else 0
    synthetic_count = options.clips - recorded_count
    workers, start = create_workers(), time.monotonic()

    def start_clips(round_index):
        seeds = [(options.seed, round_index, index) for index in range(synthetic_count)]
        return workers.map(partial(make_clip, shape=options.shape, device=device), seeds)

    next_clips = start_clips(first_round)
    for index in range(first_round, options.rounds):
        clips, rng = list(next_clips), Sampler((options.seed, index))
        if index + 1 < options.rounds:
            next_clips = start_clips(index + 1)
        for _ in range(recorded_count):
            clips.append(cut_clip(rng, recordings[rng.integers(len(recordings))], *options.shape))
        batch = stack_clips(clips, device)
        f_measures = roll_out(network, batch, trainer.replay_buffer, _STORED_FRACTIONS[device])
        if index >= _FREEZE_PROGRESS * options.rounds:
            trainer.freeze_normalization()
        # The first rounds take fewer steps, so as not to overfit a nearly empty replay buffer.
        cycle_count = math.ceil(options.cycles * min(1, (index - first_round + 1) / 4))
        for cycle in range(cycle_count):
            progress = (index + cycle / cycle_count) / options.rounds
            trainer.run_cycle(schedule_learning_rate(options.learning_rate, progress))
        save_checkpoint(trainer, index + 1, options.output)
        print(
            f"round {index + 1}/{options.rounds}: loss {trainer.collect_loss():.3f}, "
            f"rollout F {f_measures.mean():.3f}, {time.monotonic() - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    training_device = "cuda" if torch.cuda.is_available() else "cpu"
    train_network(parse_arguments(training_device), training_device)
