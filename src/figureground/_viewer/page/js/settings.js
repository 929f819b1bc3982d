// The Settings tab: one control for each definition in `setup.controls`, in collapsible groups.

import { sendChange, setup } from "./api.js";
import { $, capitalize, clamp, createHtml, createIcon, formatPercent } from "./dom.js";

const SLIDER_STEP_COUNT = 100;
// A slider is logarithmic if the maximum exceeds the default by more than this factor.
const LOG_SCALE_THRESHOLD = 8;
// A logarithmic slider spans this factor below and above the default.
const LOG_SCALE_SPAN = 30;

const formatValue = (value) => (Array.isArray(value) ? value.join(", ") : String(value ?? ""));

/** Return the values of a slider's positions, in ascending order. */
function computeSliderValues({ schema, default: defaultValue }) {
  const min = schema.minimum ?? schema.exclusiveMinimum ?? 0;
  const max = schema.maximum ?? schema.exclusiveMaximum ?? Infinity;
  const logMin = Math.max(min, defaultValue / LOG_SCALE_SPAN);
  const logMax = Math.min(max, defaultValue * LOG_SCALE_SPAN);
  const isLogarithmic = defaultValue > 0 && max > LOG_SCALE_THRESHOLD * defaultValue;
  const interpolate = (fraction) =>
    isLogarithmic ? logMin * (logMax / logMin) ** fraction : min + fraction * (max - min);
  const round = (value) => (schema.type === "integer" ? Math.round(value) : +value.toPrecision(2));
  const isValid = (value) =>
    Number.isFinite(value) &&
    value === clamp(value, min, max) &&
    ![schema.exclusiveMinimum, schema.exclusiveMaximum].includes(value);

  const values = Array.from({ length: SLIDER_STEP_COUNT + 1 }, (_, step) =>
    round(interpolate(step / SLIDER_STEP_COUNT)),
  );
  return [...new Set([...values, defaultValue])].filter(isValid).sort((a, b) => a - b);
}

/** A slider over the useful part of a numeric range. Other values can be typed. */
class Slider {
  #values;

  /** Return null unless the default is a number, around which the range is chosen. */
  static fromDefinition(definition, label, onInput) {
    const values = typeof definition.default === "number" ? computeSliderValues(definition) : [];
    return values.length > 1 ? new Slider(values, label, onInput) : null;
  }

  constructor(values, label, onInput) {
    this.#values = values;
    this.element = createHtml("input", {
      type: "range",
      max: values.length - 1,
      "aria-label": label,
      oninput: () => {
        const value = values[this.element.value];
        this.setValue(value);
        onInput(value);
      },
    });
  }

  setValue(value) {
    const index = Math.max(
      0,
      this.#values.findLastIndex((candidate) => candidate <= value),
    );
    this.element.value = index;
    this.element.ariaValueText = value;
    this.element.style.setProperty("--fill", formatPercent(index / (this.#values.length - 1)));
  }
}

function createInput({ schema, optional }) {
  if (schema.type === "boolean") return createHtml("input", { type: "checkbox", role: "switch" });
  if (schema.enum)
    return createHtml("select", {}, ...schema.enum.map((name) => createHtml("option", {}, name)));
  const placeholder = schema.type === "array" ? "low, high" : optional ? "not set" : "";
  return createHtml("input", { type: "text", placeholder, autocomplete: "off", spellcheck: false });
}

/** One setting: an input for its type, a slider if it is numeric, and an error message. */
class Control {
  #definition;
  #input;
  #slider;
  #descriptionElement;
  #errorElement;
  // Holds at most one value. It is an array because null is a valid value.
  #pendingValues = [];
  #isSending = false;

  constructor(definition) {
    const { name } = definition;
    const id = `control-${name}`;
    const label = capitalize(name.replaceAll("_", " ").replace(/^fps$/, "frame rate"));

    this.#errorElement = createHtml("p", { id: `${id}-error`, class: "error", role: "alert" });
    this.#descriptionElement = createHtml("p", { id: `${id}-description`, class: "muted" });
    this.#input = createInput(definition);
    this.#input.id = id;
    this.#input.setAttribute("aria-describedby", `${id}-error ${id}-description`);
    this.#input.onchange = ({ target }) =>
      this.#sendValue(target.type === "checkbox" ? target.checked : target.value.trim() || null);
    this.#slider = Slider.fromDefinition(definition, label, (value) => {
      this.#input.value = value;
      this.#sendValue(value);
    });
    const resetAttributes = {
      class: "icon-button",
      "aria-label": `Reset ${label}`,
      title: "Reset",
      onclick: () => {
        this.#input.focus();
        this.#sendValue(this.#definition.default);
      },
    };
    this.element = createHtml(
      "div",
      { class: "control" },
      createHtml("label", { for: id, title: name }, label),
      createHtml("button", resetAttributes, createIcon("restart")),
      this.#input,
      this.#slider?.element ?? "",
      this.#errorElement,
      this.#descriptionElement,
    );
  }

  /** The input is rewritten only if the value changed, because the user may be typing in it. */
  update(definition) {
    const previous = this.#definition;
    this.#definition = definition;
    const warning = definition.resets_model ? " Changing it resets the model." : "";
    this.#descriptionElement.textContent = definition.description + warning;
    const hasChanged = !previous || formatValue(previous.value) !== formatValue(definition.value);
    if (hasChanged && !this.#isSending) this.#renderValue("");
  }

  /** Send one request at a time. Of the values that arrive meanwhile, only the last is sent. */
  async #sendValue(value) {
    const isSentAsIs = value === null || typeof value === "boolean";
    this.#pendingValues = [isSentAsIs ? value : formatValue(value)];
    if (this.#isSending) return;
    this.#isSending = true;
    let errorMessage;
    while (this.#pendingValues.length) {
      const body = { name: this.#definition.name, value: this.#pendingValues.pop() };
      errorMessage = await sendChange("control", body).then(
        () => "",
        (error) => error.message,
      );
    }
    this.#isSending = false;
    this.#renderValue(errorMessage);
  }

  /** Show the server's current value, and `errorMessage` if it rejected the requested one. */
  #renderValue(errorMessage) {
    const { value, default: defaultValue } = this.#definition;
    if (this.#input.type === "checkbox") this.#input.checked = value;
    else this.#input.value = formatValue(value);
    this.#slider?.setValue(value);
    this.#input.ariaInvalid = Boolean(errorMessage);
    this.#errorElement.textContent = errorMessage;
    this.element.classList.toggle("changed", formatValue(value) !== formatValue(defaultValue));
  }
}

let controlsByName = new Map();
let currentMethod = null;

function rebuildControls([methodDefinition, ...definitions]) {
  // The method's control is reused, so that it keeps the focus.
  const methodControl = controlsByName.get("method") ?? new Control(methodDefinition);
  controlsByName = new Map(
    definitions.map((definition) => [definition.name, new Control(definition)]),
  ).set("method", methodControl);
  const definitionsByGroup = Map.groupBy(definitions, ({ group }) => group);
  const groups = [...definitionsByGroup].map(([title, members], index) =>
    createHtml(
      "details",
      index ? {} : { open: "" },
      createHtml("summary", {}, title),
      ...members.map(({ name }) => controlsByName.get(name).element),
    ),
  );
  for (const group of $("#settings").querySelectorAll("details")) group.remove();
  if (!methodControl.element.isConnected) $("#settings").append(methodControl.element);
  $("#settings").append(...groups);
}

setup.subscribe(({ controls: definitions }) => {
  const method = definitions[0].value;
  if (method !== currentMethod) rebuildControls(definitions);
  currentMethod = method;
  for (const definition of definitions) controlsByName.get(definition.name).update(definition);
});
