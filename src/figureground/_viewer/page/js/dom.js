// Create DOM elements, and format values for their text and styles.
// Strings become text nodes, never markup, so user-supplied names cannot inject HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

/** An attribute whose value is a function is assigned as an event handler. */
function populateElement(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children);
  return element;
}

export const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

export const createIcon = (name) =>
  createSvg("svg", {}, createSvg("use", { href: `icons.svg#${name}` }));

/** Skip unchanged text, so that it stays selected and screen readers do not repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
export const capitalize = (text) => text[0].toUpperCase() + text.slice(1);
export const formatPercent = (fraction) => `${100 * fraction}%`;
export const formatRgb = (levels) => `rgb(${levels.join(" ")})`;
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Format seconds as 1:05.3 or 2:01:05.3, with `digits` decimals. */
export function formatTime(time, digits = 1) {
  const rounded = Number(time.toFixed(digits));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const seconds = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours
    ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}`
    : `${minutes}:${seconds}`;
}
