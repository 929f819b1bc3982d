// Mouse and keyboard input in the viewport. The active tool inspects a pixel or draws a shape.

import { setup } from "./api.js";
import { $, $$ } from "./dom.js";
import { inspectPixel } from "./inspector.js";
import { addShape, focusNameInput } from "./shapes.js";
import {
  getPointerPosition,
  getPositionStyle,
  getScale,
  getSourceSize,
  moveByArrowKey,
  viewport,
} from "./viewport.js";

const POLYGON_HINT = "Click each corner, then the first or the last one again. Esc cancels.";
const TOOL_HINTS = {
  inspect: "",
  zones: POLYGON_HINT,
  ignore: POLYGON_HINT,
  lines: "Click both ends. Esc cancels.",
};
// A click within this many CSS pixels of a vertex counts as a click on the vertex.
const SNAP_RADIUS_PX = 7;

let activeTool;
let draftPoints = [];
let cursor = [0, 0];

function selectTool(name) {
  [activeTool, draftPoints] = [name, []];
  viewport.dataset.tool = name;
  for (const button of $$("#tools button")) button.ariaPressed = button.dataset.tool === name;
  $("#hint").textContent = TOOL_HINTS[name];
  $("#draft-shape").setAttribute("class", name);
  $("#draft-shape").removeAttribute("points");
}

function moveCursor(point) {
  cursor = point;
  Object.assign($("#cursor").style, getPositionStyle(cursor));
  $("#draft-shape").setAttribute("points", draftPoints.length ? [...draftPoints, cursor] : "");
}

async function finishShape() {
  const [kind, points] = [activeTool, draftPoints];
  selectTool("inspect");
  focusNameInput(await addShape(kind, points));
}

function applyToolAtCursor() {
  if (activeTool === "inspect") {
    const size = getSourceSize();
    return inspectPixel(cursor.map((value, axis) => Math.min(Math.floor(value), size[axis] - 1)));
  }
  const snapRadius = Math.max(SNAP_RADIUS_PX * getScale(), 0.75);
  const isAtCursor = (vertex) =>
    vertex && Math.hypot(vertex[0] - cursor[0], vertex[1] - cursor[1]) < snapRadius;
  const closesPolygon = isAtCursor(draftPoints[0]) || isAtCursor(draftPoints.at(-1));
  if (!closesPolygon) draftPoints.push(cursor.map(Math.round));
  const isComplete =
    activeTool === "lines" ? draftPoints.length === 2 : closesPolygon && draftPoints.length >= 3;
  if (isComplete) finishShape();
}

viewport.onpointermove = (event) => setup.value && moveCursor(getPointerPosition(event));

viewport.onclick = (event) => {
  // The second click of a double click that finished a shape must not inspect a pixel.
  if (event.target !== viewport || (activeTool === "inspect" && event.detail > 1)) return;
  moveCursor(getPointerPosition(event));
  applyToolAtCursor();
};

viewport.onkeydown = (event) => {
  if (event.target !== viewport) return;
  if (event.key === "Enter") applyToolAtCursor();
  if (event.key === "Backspace") draftPoints.pop();
  moveCursor(moveByArrowKey(cursor, event) ?? cursor);
};

document.addEventListener("keydown", ({ key }) => key === "Escape" && selectTool("inspect"));

for (const button of $$("#tools button")) {
  button.onclick = () => {
    selectTool(button.dataset.tool);
    viewport.focus();
  };
}

setup.subscribeTo(getSourceSize, (size) => moveCursor(size.map((side) => Math.floor(side / 2))));
selectTool("inspect");
