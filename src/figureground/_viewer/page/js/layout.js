// The parts around the viewport: the header, the sidebar's tabs, and the keyboard shortcuts.

import { sendRequest, setup, status } from "./api.js";
import { $, $$, capitalize, createHtml, setText } from "./dom.js";

// Header

setup.subscribe(({ source }) => {
  document.title = `${source.name} · figureground`;
  $("#source").textContent = $("#source").title = source.name;
  $("#size").textContent = `${source.width} × ${source.height}`;
  document.body.classList.toggle("live", source.live);
});

/** Return the label of the state, its severity, and the text of the notice banner. */
function describeState({ state, stalled, error_message, read_errors }) {
  const { live } = setup.value.source;
  const warning = read_errors.length ? `Warning: ${read_errors.at(-1)}.` : "";
  if (state === "stopped")
    return ["Stopped", "error", "The viewer has stopped. Restart it to continue."];
  if (state === "failed")
    return ["Failed", "error", `The source failed: ${error_message}. You can still save.`];
  if (state === "ended") {
    const notice = `The ${live ? "stream" : "recording"} has ended. Start again to see it with these settings.`;
    return ["Ended", warning && "warning", `${notice} ${warning}`];
  }
  if (stalled) return [live ? "Waiting for frames" : "Preparing", "warning", warning];
  if (state === "playing") return [live ? "Live" : "Playing", "success", warning];
  return [capitalize(state), "", warning];
}

status.subscribe((payload) => {
  const [label, severity, notice] = describeState(payload);
  setText($("#state"), label);
  $("#state").dataset.severity = severity;
  setText($("#notice"), notice);
  $("#notice").dataset.severity =
    severity === "error" || !payload.read_errors.length ? severity : "warning";
  $("#notice").hidden = !notice;
  setText($("#processed-fps"), payload.fps?.toFixed(0) ?? "–");
  setText($("#dropped-count"), payload.dropped.toLocaleString());
  $("#save").classList.toggle("unsaved", payload.unsaved);
});

$("#save").onclick = async () => {
  try {
    const { path, command } = await sendRequest("save", {});
    $("#save-result").replaceChildren(
      createHtml("b", {}, `Saved ${path}`),
      createHtml("p", { class: "muted" }, "To run with these settings:"),
      createHtml("code", {}, command),
    );
  } catch (error) {
    $("#save-result").replaceChildren(
      createHtml("b", {}, "Not saved"),
      createHtml("p", { class: "error" }, error.message),
    );
  }
  $("#save-result").togglePopover(true);
};

const rootStyle = document.documentElement.style;
rootStyle.colorScheme = localStorage.theme ?? "";

$("#theme").onclick = () => {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  rootStyle.colorScheme = localStorage.theme =
    (rootStyle.colorScheme || systemTheme) === "dark" ? "light" : "dark";
};

// Tabs

const tabs = $$("[role=tab]");
const getPanelId = (tab) => tab.getAttribute("aria-controls");

export function showTab(panelId) {
  for (const tab of tabs) {
    const isSelected = getPanelId(tab) === panelId;
    tab.ariaSelected = isSelected;
    tab.tabIndex = isSelected ? 0 : -1;
    $(`#${getPanelId(tab)}`).hidden = !isSelected;
  }
}

tabs.forEach((tab, index) => {
  tab.onclick = () => showTab(getPanelId(tab));
  tab.onkeydown = ({ key }) => {
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!offset) return;
    const nextTab = tabs.at((index + offset) % tabs.length);
    showTab(getPanelId(nextTab));
    nextTab.focus();
  };
});

showTab("settings");

// Shortcuts: a key clicks the button with that `data-key`, unless the focused element handles it.

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  const isTextInput = target.matches("input[type=text], select");
  const activatesTarget = key === " " && target.matches("button, summary, input[type=checkbox]");
  if (isTextInput || activatesTarget || ctrlKey || metaKey || altKey) return;

  const button = $$("[data-key]").find(({ dataset }) => dataset.key === key.toLowerCase());
  if (button?.checkVisibility()) {
    event.preventDefault();
    button.click();
  }
});
