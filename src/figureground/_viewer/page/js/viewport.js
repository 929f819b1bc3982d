// The viewport (the large pane), its coordinates and track boxes, and the other panes' thumbnails.
// A point is [x, y] in source pixels.

import { openStream, parseJson, setup, status } from "./api.js";
import { $, capitalize, clamp, createHtml, formatPercent, formatRgb, setText } from "./dom.js";

const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const KEY_STEPS_PER_WIDTH = 40;
const LABEL_HEIGHT_PX = 20;
const NEWLINE_BYTE = 10;

const PANE_LEGENDS = {
  frame: "The foreground is tinted and outlined.",
  mask: "White is foreground.",
  depth: "Warm colors are near, blue is far, and black is invalid depth.",
  background: "The background that the model has learned.",
  score: "Red and yellow exceed the foreground threshold, before any cleanup.",
};

// Coordinates

export const viewport = $("#viewport");

export const getSourceSize = () => [setup.value.source.width, setup.value.source.height];

/** Return the number of source pixels per CSS pixel. */
export const getScale = () => getSourceSize()[0] / viewport.getBoundingClientRect().width;

const clampToFrame = (point) => point.map((value, axis) => clamp(value, 0, getSourceSize()[axis]));

export function getPointerPosition({ clientX, clientY }) {
  const { left, top } = viewport.getBoundingClientRect();
  return clampToFrame([(clientX - left) * getScale(), (clientY - top) * getScale()]);
}

/** Return `point` moved by the arrow key of `event`, or null for any other key. */
export function moveByArrowKey(point, event) {
  const direction = ARROW_DIRECTIONS[event.key];
  if (!direction) return null;
  event.preventDefault();
  const step = event.shiftKey ? 1 : Math.ceil(getSourceSize()[0] / KEY_STEPS_PER_WIDTH);
  return clampToFrame(point.map((value, axis) => value + step * direction[axis]));
}

/** Return the CSS `left` and `top` that position an element at a point. */
export function getPositionStyle([x, y]) {
  const [width, height] = getSourceSize();
  return { left: formatPercent(x / width), top: formatPercent(y / height) };
}

setup.subscribe(({ source: { width, height } }) => {
  viewport.style.setProperty("--aspect-ratio", width / height);
  $("#shape-layer").setAttribute("viewBox", `0 0 ${width} ${height}`);
});

// Track boxes

function drawTracks(tracks) {
  // `getScale` forces a layout, so it is skipped if there are no tracks.
  const labelHeight = tracks.length && LABEL_HEIGHT_PX * getScale();
  const boxes = tracks.map(({ id, box: [left, top, right, bottom], distance, color }) => {
    const { left: width, top: height } = getPositionStyle([right - left, bottom - top]);
    const style = { ...getPositionStyle([left, top]), width, height, "--color": formatRgb(color) };
    const text = distance === null ? `${id}` : `${id} · ${distance.toFixed(1)} m`;
    const className = top < labelHeight ? "track label-inside" : "track";
    const label = createHtml("span", { class: "label" }, text);
    return createHtml("div", { class: className, style }, label);
  });
  $("#tracks").replaceChildren(...boxes);
}

// Panes

let activePane = "frame";
let hasDepthPane = false;
let streamClosers = [];
let displayedFrameCount = 0;

const thumbnails = Object.keys(PANE_LEGENDS).map((name, index) => {
  const canvas = createHtml("canvas");
  const key = index + 1;
  const button = createHtml(
    "button",
    { "data-key": key, title: `Enlarge (${key})`, onclick: () => selectPane(name) },
    canvas,
    createHtml("span", {}, capitalize(name)),
  );
  $("#thumbnails").append(button);
  return { name, canvas, button };
});

/** Draw a pane's stream on `canvas`. A message is one line of JSON, followed by an image. */
function streamToCanvas(path, canvas, onDrawn = () => {}) {
  return openStream(path, async (bytes, isOpen) => {
    const newlineIndex = bytes.indexOf(NEWLINE_BYTE);
    const image = await createImageBitmap(new Blob([bytes.subarray(newlineIndex + 1)]));
    if (!isOpen()) return image.close();
    const metadata = parseJson(bytes.subarray(0, newlineIndex));
    if (canvas.width !== image.width || canvas.height !== image.height) {
      [canvas.width, canvas.height] = [image.width, image.height];
    }
    canvas.getContext("bitmaprenderer").transferFromImageBitmap(image);
    canvas.dataset.frame = metadata.frame;
    onDrawn(metadata);
  });
}

function handleViewportFrame({ tracks }) {
  displayedFrameCount += 1;
  $("#viewport-canvas").dataset.pane = activePane;
  drawTracks(activePane === "frame" ? tracks : []);
}

function reopenStreams() {
  for (const closeStream of streamClosers) closeStream();
  streamClosers = [
    streamToCanvas(`${activePane}/large`, $("#viewport-canvas"), handleViewportFrame),
  ];
  for (const { name, canvas, button } of thumbnails) {
    button.hidden = name === activePane || (name === "depth" && !hasDepthPane);
    if (!button.hidden) streamClosers.push(streamToCanvas(`${name}/small`, canvas));
  }
  $("#pane-title").textContent = capitalize(activePane);
  $("#legend").textContent = PANE_LEGENDS[activePane];
}

function selectPane(name) {
  activePane = name;
  if (document.activeElement.closest("#thumbnails")) viewport.focus();
  reopenStreams();
}

status.subscribe(({ has_depth }) => {
  // Once shown, the depth pane stays, even if later frames have no depth.
  if (streamClosers.length && (hasDepthPane || !has_depth)) return;
  hasDepthPane = has_depth;
  reopenStreams();
});

setInterval(() => {
  const isPlaying = status.value?.state === "playing";
  setText($("#displayed-fps"), isPlaying ? String(displayedFrameCount) : "–");
  displayedFrameCount = 0;
}, 1000);
