"""Measure the viewer's frame rates and memory with different clients, as a Markdown table.

    python benchmarks/viewer.py VIDEO [--seconds 6] [--fastest] [--method auto]

The server and headless Chromium (no GPU) share this machine's cores. The video must last at least
`--seconds`, and plays in real time unless `--fastest` is given. Linux only.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from websockets.sync.client import connect

from figureground._viewer import Viewer
from figureground._viewer.panes import PANES
from figureground.runs import RunOptions

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import ViewerPage, launch_chromium

COUNT_FRAMES_SCRIPT = """
    window.drawnFrames = new Set();
    const canvas = document.querySelector("#viewport-canvas");
    const observer = new MutationObserver(() => drawnFrames.add(canvas.dataset.frame));
    observer.observe(canvas, {attributes: true});
"""


def connect_no_clients(url, stack):
    return []


def connect_browsers(url, stack, count):
    return [ViewerPage(stack.enter_context(launch_chromium()), url) for _ in range(count)]


def connect_stalled_clients(url, stack):
    """Request one image of each pane, and never request another."""
    for pane in PANES:
        address = f"{url.replace('http', 'ws')}stream/{pane}/large"
        stack.enter_context(connect(address, origin=url.rstrip("/"), proxy=None)).send("next")
    return []


def connect_and_close_browser(url, stack):
    with launch_chromium() as driver:
        ViewerPage(driver, url)
    return []


# Each function connects its clients, and returns the pages whose frame rate is measured.
SCENARIOS = {
    "No browser": connect_no_clients,
    "One browser": partial(connect_browsers, count=1),
    "Two browsers": partial(connect_browsers, count=2),
    "A stuck browser": connect_stalled_clients,
    "A closed browser": connect_and_close_browser,
}


def get_resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def measure_frame_rates(viewer, pages, seconds):
    """Return the frames processed per second, and the frames shown per second on each page."""
    player, session = viewer.player, viewer.session
    player.restart()
    while player.state == "starting":
        time.sleep(0.01)
    for page in pages:
        page.driver.execute_script(COUNT_FRAMES_SCRIPT)
    first_index, start_time = session.snapshot.frame.index, time.perf_counter()
    player.play()
    while player.state == "playing" and time.perf_counter() < start_time + seconds:
        time.sleep(0.05)
    player.pause()
    frame_count, elapsed = (
        session.snapshot.frame.index - first_index,
        time.perf_counter() - start_time,
    )
    drawn_counts = [page.driver.execute_script("return drawnFrames.size") for page in pages]
    return frame_count / elapsed, [count / elapsed for count in drawn_counts]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video")
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--fastest", action="store_true")
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()

    with Viewer(RunOptions(input=options.video, method=options.method)) as viewer:
        viewer.player.speed = None if options.fastest else 1
        viewer.player.pause()
        # Kernels are compiled on first use.
        viewer.session.subtractor.score()
        viewer.session.subtractor.apply(viewer.session.snapshot.frame)
        print("| Audience | Processed, fps | Shown, fps | Server's memory, MB |\n|---|---|---|---|")
        for name, connect_clients in SCENARIOS.items():
            with ExitStack() as stack:
                processed_fps, shown_fps = measure_frame_rates(
                    viewer, connect_clients(viewer.url, stack), options.seconds
                )
                rates = " and ".join(f"{rate:.1f}" for rate in shown_fps)
                megabytes = get_resident_megabytes()
                print(f"| {name} | {processed_fps:.1f} | {rates} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
