// Zones, ignored zones and lines: editing them, drawing them, and listing them in the Zones tab.

import { sendChange, setup, status } from "./api.js";
import { $, $$, createHtml, createIcon, createSvg, formatCount, setText } from "./dom.js";
import { showTab } from "./layout.js";
import { getPointerPosition, getPositionStyle, getSourceSize, moveByArrowKey } from "./viewport.js";

const KIND_LABELS = { zones: "Zone", ignore: "Ignored", lines: "Line" };
// Half the base of a line's arrowhead, as a fraction of the frame width.
const ARROWHEAD_SIZE = 1 / 110;

// Editing

let lastEdit = Promise.resolve();

/**
 * Replace the shapes with `transform(shapes)`, and resolve to whether the server accepted them.
 * Edits are serialized, so each starts from the result of the previous one.
 */
function enqueueEdit(transform) {
  lastEdit = lastEdit.then(async () => {
    try {
      await sendChange("shapes", transform(setup.value.shapes));
      $("#shape-error").textContent = "";
      return true;
    } catch (error) {
      $("#shape-error").textContent = error.message;
      showTab("zones");
      return false;
    }
  });
  return lastEdit;
}

/** Resolve to the index of the new shape, or -1 if the server rejected it. */
export async function addShape(kind, points) {
  const names = setup.value.shapes.map(({ name }) => name);
  let number = 1;
  while (names.includes(`${KIND_LABELS[kind]} ${number}`)) number += 1;
  const name = `${KIND_LABELS[kind]} ${number}`;
  await enqueueEdit((shapes) => [...shapes, { kind, name, points }]);
  return setup.value.shapes.findIndex((shape) => shape.name === name);
}

const updateShape = (index, changes) =>
  enqueueEdit((shapes) => shapes.with(index, { ...shapes[index], ...changes }));

const removeShape = (index) => enqueueEdit((shapes) => shapes.toSpliced(index, 1));

// Drawing in the viewport

/** Create a triangle at the midpoint of a line, pointing in the direction counted as "in". */
function createArrowhead([[x0, y0], [x1, y1]]) {
  const scale = (getSourceSize()[0] * ARROWHEAD_SIZE) / Math.hypot(x1 - x0, y1 - y0);
  const [x, y, dx, dy] = [(x0 + x1) / 2, (y0 + y1) / 2, scale * (x1 - x0), scale * (y1 - y0)];
  const points = [x - dx, y - dy, x + dx, y + dy, x + 1.6 * dy, y - 1.6 * dx];
  return createSvg("polygon", { class: "lines arrow", points });
}

function drawOutlines(shapes) {
  const createOutline = ({ kind, points }) => {
    const hasArrowhead = kind === "lines" && String(points[0]) !== String(points[1]);
    return [
      createSvg("polygon", { class: "halo", points }),
      createSvg("polygon", { class: kind, points }),
      ...(hasArrowhead ? [createArrowhead(points)] : []),
    ];
  };
  $("#outlines").replaceChildren(...shapes.flatMap(createOutline));
}

/** Create the label at the top-left vertex, flipped if it would leave the frame. */
function createLabel({ kind, name, points }) {
  const [x, y] = points.reduce((best, point) =>
    point[0] + point[1] < best[0] + best[1] ? point : best,
  );
  const [width, height] = getSourceSize();
  const flipClasses = `${x > 0.85 * width ? "flip-x" : ""} ${y > 0.9 * height ? "flip-y" : ""}`;
  const style = getPositionStyle([x, y]);
  return createHtml("span", { class: `label ${kind} ${flipClasses}`, style }, name);
}

/** Create the handle that moves one vertex, by dragging or with the arrow keys. */
function createVertexHandle(shapes, shapeIndex, vertexIndex) {
  const shape = shapes[shapeIndex];
  let { points } = shape;
  const handle = createHtml("button", {
    class: `vertex ${shape.kind}`,
    "aria-label": `Corner ${vertexIndex + 1} of ${shape.name}`,
    style: getPositionStyle(points[vertexIndex]),
  });

  const moveVertex = (point) => {
    if (!point) return;
    points = points.with(vertexIndex, point.map(Math.round));
    Object.assign(handle.style, getPositionStyle(points[vertexIndex]));
    drawOutlines(shapes.with(shapeIndex, { ...shape, points }));
  };
  const commitMove = async () => {
    if (points !== shape.points && !(await updateShape(shapeIndex, { points })))
      drawShapes(setup.value.shapes);
  };
  handle.onpointerdown = ({ pointerId }) => handle.setPointerCapture(pointerId);
  handle.onpointermove = (event) =>
    moveVertex(handle.hasPointerCapture(event.pointerId) && getPointerPosition(event));
  handle.onkeydown = (event) => moveVertex(moveByArrowKey(points[vertexIndex], event));
  handle.onpointerup = handle.onkeyup = commitMove;
  return handle;
}

function drawShapes(shapes) {
  const focusedIndex = $$(".vertex").indexOf(document.activeElement);
  const handles = shapes.flatMap(({ points }, shapeIndex) =>
    points.map((_, vertexIndex) => createVertexHandle(shapes, shapeIndex, vertexIndex)),
  );
  drawOutlines(shapes);
  $("#handle-layer").replaceChildren(...shapes.map(createLabel), ...handles);
  handles[focusedIndex]?.focus();
}

setup.subscribeTo(({ shapes }) => shapes, drawShapes);

// The list in the Zones tab

function createShapeRow(kind, index) {
  const handleRename = async ({ target }) => {
    const isAccepted = await updateShape(index, { name: target.value.trim() });
    target.ariaInvalid = !isAccepted;
    if (!isAccepted) target.value = setup.value.shapes[index].name;
  };
  const handleDelete = () => {
    $("#zones-tab").focus();
    removeShape(index);
  };
  return createHtml(
    "li",
    { class: kind },
    createIcon(kind),
    createHtml("input", {
      type: "text",
      "aria-label": `${KIND_LABELS[kind]} name`,
      onchange: handleRename,
    }),
    createHtml("span", { class: "muted" }),
    createHtml(
      "button",
      { class: "icon-button", "aria-label": "Delete", title: "Delete", onclick: handleDelete },
      createIcon("close"),
    ),
  );
}

function formatTotals({ kind, name }, counts) {
  const totals = kind !== "ignore" && counts.find((entry) => entry.name === name);
  if (!totals) return "";
  return kind === "lines" ? `${totals.in} in · ${totals.out} out` : formatCount(totals.in, "visit");
}

// Rows are rebuilt only when the kinds change, so that renaming keeps the focus.
setup.subscribeTo(
  ({ shapes }) => shapes.map(({ kind }) => kind),
  (kinds) => $("#shape-list").replaceChildren(...kinds.map(createShapeRow)),
);

setup.subscribeTo(
  ({ shapes }) => shapes.map(({ kind, name }) => ({ kind, name })),
  (shapes) => $$("#shape-list input").forEach((input, index) => (input.value = shapes[index].name)),
);

status.subscribe(({ counts }) => {
  const { shapes } = setup.value;
  $$("#shape-list span").forEach((span, index) =>
    setText(span, formatTotals(shapes[index], counts)),
  );
});

export function focusNameInput(index) {
  showTab("zones");
  const input = $$("#shape-list input")[index];
  input?.focus();
  input?.select();
}
