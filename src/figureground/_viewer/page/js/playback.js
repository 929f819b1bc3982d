// The playback buttons, the timeline, and the list of events.

import { sendRequest, setup, status } from "./api.js";
import {
  $,
  clamp,
  createHtml,
  createIcon,
  formatCount,
  formatPercent,
  formatTime,
  setText,
} from "./dom.js";

const TICK_INTERVALS_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const MAX_TICK_COUNT = 8;
// The y axis spans at least this foreground fraction, so that noise does not fill the plot.
const MIN_AXIS_RANGE = 0.02;

// Buttons

const sendPlayerAction = (action) => sendRequest(`player/${action}`, {});

export async function pauseRecording() {
  if (!setup.value.source.live) await sendPlayerAction("pause");
}

$("#play").onclick = () => {
  const { state } = status.value;
  sendPlayerAction({ playing: "pause", ended: "restart", failed: "restart" }[state] ?? "play");
};
$("#step").onclick = () => sendPlayerAction("step");
$("#restart").onclick = () => sendPlayerAction("restart");
$("#speed").onchange = ({ target }) =>
  sendRequest("speed", { speed: Number(target.value) || null });

status.subscribeTo(
  ({ state }) => state,
  (state) => {
    // A recording stays at its first frame until a page connects.
    if (state === "ready") sendPlayerAction("play");
    $("#play").replaceChildren(createIcon(state === "playing" ? "pause" : "play"));
    $("#play").ariaLabel = state === "playing" ? "Pause" : "Play";
    $("#step").disabled = !["playing", "paused"].includes(state);
    $("#play").disabled = $("#restart").disabled = state === "stopped";
  },
);

status.subscribeTo(
  ({ speed }) => speed,
  (speed) => ($("#speed").value = speed ?? ""),
);

status.subscribe(({ time, frame }) => {
  setText($("#current-time"), formatTime(time));
  setText($("#frame-number"), `frame ${frame.toLocaleString()}`);
});

// Timeline

function computeTickTimes(start, end) {
  const minInterval = (end - start) / MAX_TICK_COUNT;
  const interval =
    TICK_INTERVALS_SECONDS.find((seconds) => seconds >= minInterval) ??
    3600 * Math.ceil(minInterval / 3600);
  const times = [];
  for (let time = interval * Math.ceil(start / interval); time <= end; time += interval)
    times.push(time);
  return times;
}

status.subscribe(({ time: currentTime, timeline: { start, end, activity, events } }) => {
  const timeToX = (time) => clamp((time - start) / (end - start), 0, 1);

  const axisRange = Math.max(MIN_AXIS_RANGE, ...activity.map(([, fraction]) => fraction));
  const segments = activity.map(
    ([time, fraction]) => `H${timeToX(time)}V${1 - fraction / axisRange}`,
  );
  $("#activity").setAttribute("d", `M0 1${segments.join("")}H${timeToX(currentTime)}V1Z`);

  const createEventBar = (event) => {
    const [left, right] = [timeToX(event.start), timeToX(event.end)];
    const style = { left: formatPercent(left), width: formatPercent(right - left) };
    return createHtml("div", { class: event.kind, style });
  };
  const visibleEvents = events.filter((event) => event.end >= start);
  $("#event-bars").replaceChildren(...visibleEvents.map(createEventBar));

  const createTick = (time) =>
    createHtml("span", { style: { left: formatPercent(timeToX(time)) } }, formatTime(time, 0));
  $("#ticks").replaceChildren(...computeTickTimes(start, end).map(createTick));
  $("#playhead").style.left = formatPercent(timeToX(currentTime));
});

// Event list, newest first

function createEventRow({ kind, start, end, track_count, zones }) {
  const subject =
    kind === "camera" ? "Camera moved or covered" : formatCount(track_count, "object");
  const zoneSuffix = zones.length ? ` in ${zones.join(", ")}` : "";
  return createHtml(
    "li",
    { class: kind },
    createHtml(
      "div",
      {},
      createHtml("b", {}, `${formatTime(start)} – ${formatTime(end)}`),
      createHtml("p", { class: "muted" }, subject + zoneSuffix),
    ),
    createHtml("span", { class: "muted" }, `${(end - start).toFixed(1)} s`),
  );
}

status.subscribeTo(
  ({ timeline }) => timeline.events,
  (events) => $("#event-list").replaceChildren(...events.map(createEventRow).reverse()),
);
