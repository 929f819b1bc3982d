// The Pixel tab: one pixel's classification, and its Gaussian components in each channel.

import { sendRequest } from "./api.js";
import {
  $,
  capitalize,
  createHtml,
  createSvg,
  formatCount,
  formatPercent,
  formatRgb,
} from "./dom.js";
import { showTab } from "./layout.js";
import { pauseRecording } from "./playback.js";
import { getPositionStyle } from "./viewport.js";

const CHANNEL_NAMES = { luma: ["Luminance", "Y"], u: ["Chroma U", "U"], v: ["Chroma V", "V"] };
// A curve extends this many σ from its mean.
const MAX_Z_SCORE = 3.5;
// A curve's height is its weight, but at least this, so that it stays visible.
const MIN_CURVE_HEIGHT = 0.08;
const CURVE_Z_SCORES = Array.from({ length: 41 }, (_, step) => MAX_Z_SCORE * (step / 20 - 1));
const NETWORK_SCORE_NOTE =
  "The score is a network's foreground probability, which also depends on the surrounding " +
  "pixels. The distances below do not determine it on their own.";

let latestRequestId = 0;

function describeChannels({ channels, value, depth_is_relative }) {
  return channels.map((key, index) => {
    const isDepth = key === "depth";
    const [name, abbreviation] = CHANNEL_NAMES[key] ?? [capitalize(key), key[0].toUpperCase()];
    return {
      index,
      name: isDepth && depth_is_relative ? "Relative depth" : name,
      abbreviation,
      value: value[index],
      unit: isDepth && !depth_is_relative ? " m" : "",
      format: (number, digits = 0) => number.toFixed(isDepth ? 2 : digits),
      isModeledBy: ({ means, sigmas }) => sigmas[index] > 0 && (!isDepth || means[index] > 0),
    };
  });
}

/** Format a channel's value, and its distance in σ from the nearest background Gaussian. */
function formatChannelValue({ value, format, unit }, gaussians) {
  if (value === null) return "invalid";
  const distances = gaussians
    .filter(({ background }) => background)
    .map(({ mean, sigma }) => Math.abs(value - mean) / sigma);
  const suffix = distances.length
    ? ` · ${Math.min(...distances).toFixed(1)} σ from background`
    : "";
  return `${format(value)}${unit}${suffix}`;
}

/** Plot the Gaussians of one channel, with a vertical line at the pixel's value. */
function createChannelPlot(channel, components) {
  const { index, name, value, format, isModeledBy } = channel;
  const gaussians = components.filter(isModeledBy).map((component) => ({
    ...component,
    mean: component.means[index],
    sigma: component.sigmas[index],
  }));
  const caption = createHtml(
    "figcaption",
    {},
    name,
    createHtml("span", { class: "muted" }, formatChannelValue(channel, gaussians)),
  );
  if (!gaussians.length) return createHtml("figure", { class: "plot" }, caption);

  const bounds = gaussians.flatMap(({ mean, sigma }) => [
    mean - MAX_Z_SCORE * sigma,
    mean + MAX_Z_SCORE * sigma,
  ]);
  if (value !== null) bounds.push(value);
  const margin = 0.05 * (Math.max(...bounds) - Math.min(...bounds));
  const axisMin = Math.max(0, Math.min(...bounds) - margin);
  const axisMax = Math.max(...bounds) + margin;
  const valueToX = (number) => (number - axisMin) / (axisMax - axisMin);

  const curves = gaussians.map(({ mean, sigma, weight, background }) => {
    const height = 0.9 * Math.max(weight, MIN_CURVE_HEIGHT);
    const points = CURVE_Z_SCORES.map((z) => [
      valueToX(mean + z * sigma),
      1 - height * Math.exp((-z * z) / 2),
    ]);
    return createSvg("polyline", { class: background ? "background" : "", points });
  });
  const valueLine =
    value === null
      ? ""
      : createSvg("line", { x1: valueToX(value), x2: valueToX(value), y1: 0, y2: 1 });
  return createHtml(
    "figure",
    { class: "plot" },
    caption,
    createSvg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true },
      ...curves,
      valueLine,
    ),
    createHtml(
      "footer",
      { class: "muted" },
      createHtml("span", {}, format(axisMin)),
      createHtml("span", {}, format(axisMax)),
    ),
  );
}

/** Return the name of the pixel's class, and an explanation. */
function describeClassification({ label, score, ignored }) {
  const exceedsThreshold = score > 0.5;
  if (ignored) return ["Ignored", "It is in an ignored zone or outside the ROI."];
  if (label === 255 && exceedsThreshold) return ["Foreground", "Its score exceeds 0.5."];
  if (label === 255)
    return ["Foreground", "Its score is at most 0.5, but it is part of a foreground region."];
  if (label) return ["Shadow", "It is classified as background darkened by a shadow."];
  if (exceedsThreshold)
    return ["Background", "Its score exceeds 0.5, but its region is not classified as an object."];
  return ["Background", "Its score is at most 0.5."];
}

const createSwatch = (color) =>
  createHtml("span", { class: "swatch", style: color ? { background: formatRgb(color) } : {} });

function createComponentRow(component, channels) {
  const { weight, background, means, sigmas, color } = component;
  const statistics = channels
    .filter((channel) => channel.isModeledBy(component))
    .map(({ name, index, abbreviation, format, unit }) => {
      const text = `${abbreviation} ${format(means[index])}±${format(sigmas[index], 1)}${unit}`;
      return createHtml("span", { title: name }, text);
    });
  return createHtml(
    "div",
    { class: background ? "gaussian background" : "gaussian" },
    createSwatch(color),
    createHtml("span", {}, background ? "Background" : "Candidate"),
    createHtml("span", { class: "bar", style: { "--fill": formatPercent(weight) } }),
    createHtml("b", { title: "Weight" }, `${(100 * weight).toFixed(1)}%`),
    createHtml("p", { class: "muted" }, ...statistics),
  );
}

function createReport(pixel) {
  const { x, y, frame, method, score, color, components } = pixel;
  const [className, explanation] = describeClassification(pixel);
  const channels = describeChannels(pixel);
  const subtitle = `(${x}, ${y}) · frame ${frame.toLocaleString()} · score ${score.toFixed(2)}`;
  return [
    createHtml(
      "div",
      { class: `classification ${className.toLowerCase()}` },
      createSwatch(color),
      createHtml(
        "div",
        {},
        createHtml("h2", {}, className),
        createHtml("p", { class: "muted" }, subtitle),
      ),
    ),
    createHtml("p", {}, explanation),
    method === "auto" ? createHtml("p", { class: "muted" }, NETWORK_SCORE_NOTE) : "",
    createHtml("h3", {}, "Value by channel"),
    ...channels.map((channel) => createChannelPlot(channel, components)),
    createHtml("h3", {}, formatCount(components.length, "Gaussian")),
    ...components.map((component) => createComponentRow(component, channels)),
  ];
}

export async function inspectPixel([x, y]) {
  const requestId = ++latestRequestId;
  Object.assign($("#pixel-marker").style, getPositionStyle([x + 0.5, y + 0.5]));
  $("#pixel-marker").hidden = false;
  showTab("pixel");
  const elements = await pauseRecording()
    .then(() => sendRequest("pixel", { x, y }))
    .then(createReport, (error) => [createHtml("p", { class: "empty error" }, error.message)]);
  if (requestId === latestRequestId) $("#pixel").replaceChildren(...elements);
}
