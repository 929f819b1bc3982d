"""End-to-end tests of the page in headless Chromium."""

import re
from pathlib import Path

import browser
import numpy as np
import pytest
from browser import ViewerPage
from helpers import synthetic_clips, synthetic_media
from selenium.webdriver import Keys
from viewer.client import start_viewer

import figureground as fg
from figureground.runs import read_config

pytestmark = pytest.mark.skipif(
    not (browser.CHROMIUM_PATH and browser.CHROMEDRIVER_PATH),
    reason="needs chromium and chromedriver on PATH",
)

COUNT_WHITE_PIXELS_SCRIPT = """
    const canvas = document.querySelector("#viewport-canvas");
    if (canvas.dataset.pane !== "mask") return null;
    const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    context.drawImage(canvas, 0, 0);
    const {data} = context.getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((level, index) => index % 4 === 0 && level === 255).length;
"""


def count_white_pixels(page):
    return page.driver.execute_script(COUNT_WHITE_PIXELS_SCRIPT)


@pytest.fixture(scope="module")
def chromium():
    with browser.launch_chromium((1100, 700)) as driver:
        yield driver


@pytest.fixture
def open_page(chromium):
    """Yield a function that opens the page paused at a frame. A script error fails the test."""

    def open_at_frame(client, index=0):
        client.player.pause()
        client.step_to_frame(index)
        return ViewerPage(chromium, client.viewer.url)

    yield open_at_frame
    chromium.get("about:blank")
    assert [entry for entry in chromium.get_log("browser") if entry["source"] != "network"] == []


def test_page_plays_to_end_and_shows_notices(chromium, open_page, clip):
    with start_viewer(clip, fps=30, end=0.9) as client:
        page = ViewerPage(chromium, client.viewer.url)
        page.wait_for_text("#notice", "The recording has ended")
        page.wait_until(
            lambda: (
                page.frame_number == 27
                and page.find_elements(".track")
                and page.find_elements("#event-bars .motion")
            )
        )
        page.find_element("#events-tab").click()
        page.wait_for_text("#event-list", "0:00.2 – 0:00.9")
    page.wait_for_text("#notice", "The viewer has stopped")


def test_changing_a_control_updates_the_mask(open_page, clip):
    with start_viewer(clip, method="harville") as client:
        page = open_page(client, 10)
        page.press_keys(".2")
        page.wait_until(lambda: page.frame_number == 12 and count_white_pixels(page) == 16 * 16)
        page.find_element("[type=range][aria-label=Gate]").send_keys(Keys.END)
        page.wait_until(lambda: count_white_pixels(page) == 0)
        gate = client.session.subtractor.settings.gate

        page.submit_text("#control-gate", "<b>1")
        page.wait_for_text("#control-gate-error", "should be a valid number")
        assert "'<b>1'" in page.find_element("#control-gate-error").text
        assert float(page.find_element("#control-gate").get_property("value")) == gate > 10
        assert client.session.subtractor.settings.gate == gate

        page.find_element("[aria-label='Reset Gate']").click()
        page.wait_until(lambda: count_white_pixels(page) == 16 * 16)
        # Simulate a change by a second client.
        client.set_control("method", "lee")
        page.wait_until(lambda: page.find_elements("#control-min_sigma"))


def test_drawn_shapes_are_saved_and_used_by_run(open_page):
    clip = synthetic_media.write_images(
        Path("<i>clip"), synthetic_media.make_square_frames(25, width=64, height=48)
    )
    name = '<img src="x"> é'
    with start_viewer(clip) as client:
        page = open_page(client)
        page.find_element("[data-tool=zones]").click()
        page.click_points((20, 8), (40, 8), (40, 40), (20, 40), (20, 8))
        page.wait_until(lambda: page.find_elements("#shape-list input:focus"))
        page.press_keys(name, Keys.ENTER)
        page.wait_for_text("#handle-layer", name)
        page.move_mouse(44, 42, page.move_mouse(40, 40).click_and_hold()).release().perform()
        page.wait_until(lambda: (44, 42) in client.session.options.zones[name])

        # The keyboard cursor starts at the last mouse position, and moves 2 pixels per key press.
        page.press_keys("l", Keys.ENTER, Keys.UP * 15, Keys.ENTER)
        page.wait_until(lambda: page.find_elements("#shape-list .lines input:focus"))
        page.press_keys(name, Keys.ENTER)
        page.wait_for_text("#shape-error", "names both a zone and a line")
        page.find_element("#save").click()
        page.wait_for_text("#save-result", "figureground run --config figureground.toml")
        assert (
            page.find_element("#source").text == "<i>clip"
            and len(page.find_elements("img, i")) == 1
        )

    options = read_config("figureground.toml")
    assert options.zones == {name: ((20, 8), (40, 8), (44, 42), (20, 40))}
    assert options.lines == {"Line 1": ((44, 42), (44, 12))}
    assert fg.run(config="figureground.toml").counts[name].went_in == 1


def test_inspector_matches_subtractor_components(open_page):
    color, depth, _ = zip(*synthetic_clips.generate_box_clip(9), strict=True)
    inputs = (
        synthetic_media.write_images(Path("color"), color),
        synthetic_media.write_images(Path("depth"), depth),
    )
    settings = {"learning_rate": 0.05}
    subtractor = fg.Subtractor("harville", **settings)
    for images in zip(color, depth, strict=True):
        subtractor.apply(*images)
    x, y = 18, 12
    weights, means, variances, is_background = (
        array[y, x] for array in subtractor.components()[:4]
    )

    with start_viewer(inputs[0], depth=inputs[1], method="harville", settings=settings) as client:
        page = open_page(client, 8)
        page.click_points((x + 0.5, y + 0.5))
        page.wait_for_text(".classification", f"Foreground\n({x}, {y}) · frame 9")
        rows = [row.text for row in page.find_elements(".gaussian")]
        displayed_depth = float(page.find_elements(".plot")[-1].text.split()[1])

    assert displayed_depth == pytest.approx(depth[8][y, x] / 1000, abs=0.0051)
    assert len(rows) == np.count_nonzero(weights) > 1
    for rank, row in enumerate(rows):
        weight, *numbers = map(float, re.findall(r"\d[\d.]*", row))
        assert ("Background" in row) == is_background[rank]
        assert weight == pytest.approx(100 * weights[rank], abs=0.051)
        assert np.all(np.abs(numbers[::2] - means[rank]) <= [0.51, 0.51, 0.51, 0.0051])
        assert numbers[1::2] == pytest.approx(np.sqrt(variances[rank]), abs=0.051)
