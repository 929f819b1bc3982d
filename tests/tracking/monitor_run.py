"""A helper that runs a `Monitor` on synthetic masks and collects its results."""

from helpers.synthetic_tracks import make_timestamps, render_box_masks

import figureground as fg
from figureground.runs import RunOptions
from figureground.tracking import Monitor


class MonitorRun:
    """The results of a `Monitor` on `masks`. `is_tampered(time)` supplies its `disturbed` flag."""

    def __init__(self, times, masks, is_tampered=lambda time: False, **options):
        self.monitor = Monitor(RunOptions(**options))
        self.findings = []
        for index, (time, mask) in enumerate(zip(times, masks, strict=True)):
            frame = fg.Frame(index, time)
            self.findings += self.monitor.update(mask, frame, disturbed=is_tampered(time))
        self.findings += self.monitor.finish()
        self.events = [event for findings in self.findings for event in findings.ended]
        self.intervals = [(event.start, event.end) for event in self.events]
        self.crossings = [crossing for findings in self.findings for crossing in findings.counts]


def run_monitor(seconds, *trajectories, **options):
    times = make_timestamps(seconds)
    return MonitorRun(times, render_box_masks(times, *trajectories), **options)
