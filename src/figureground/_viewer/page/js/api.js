// The server connection, and the two observables that hold the latest server state.

const RECONNECT_INTERVAL_MS = 2000;

class Observable {
  value = null;
  #listeners = [];

  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  subscribe(listener) {
    this.#listeners.push(listener);
  }

  /** Call `listener` with `selector(value)`, but only when that selection changes. */
  subscribeTo(selector, listener) {
    let previousJson;
    this.subscribe((value) => {
      const selection = selector(value);
      const json = JSON.stringify(selection);
      if (json === previousJson) return;
      previousJson = json;
      listener(selection);
    });
  }
}

/** The source, the controls and the shapes. It changes only when a user edits or restarts. */
export const setup = new Observable();
/** The playback state, the timeline and the counts. It changes from frame to frame. */
export const status = new Observable();

export const parseJson = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

/** Send a GET, or a POST if there is a `body`. An error status throws the server's message. */
export async function sendRequest(path, body) {
  const postOptions = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${path}`, body === undefined ? {} : postOptions).catch(() => {
    throw new Error("the viewer has stopped");
  });
  const payload = await response.json().catch(() => null);
  if (!response.ok) throw new Error(payload?.error ?? `HTTP status ${response.status}`);
  return payload;
}

/** POST a change, and update `setup` from the response. */
export async function sendChange(path, body) {
  updateSetup(await sendRequest(path, body));
}

/**
 * Pass each message of a WebSocket stream to `onMessage`, and return a function that closes it.
 * The next message is requested only while the page is visible and `onMessage` keeps up.
 */
export function openStream(path, onMessage, onDisconnect = () => {}) {
  const socket = new WebSocket(`ws://${location.host}/stream/${path}`);
  const isOpen = () => socket.readyState === WebSocket.OPEN;
  let pendingHandler;
  socket.binaryType = "arraybuffer";
  socket.onopen = () => socket.send("next");
  socket.onclose = onDisconnect;
  socket.onmessage = async ({ data }) => {
    await pendingHandler;
    await new Promise(requestAnimationFrame);
    if (!isOpen()) return;
    socket.send("next");
    pendingHandler = onMessage(new Uint8Array(data), isOpen);
  };
  return () => {
    socket.onclose = null;
    socket.close();
  };
}

function updateSetup(payload) {
  if (!setup.value || payload.revision > setup.value.revision) setup.set(payload);
}

async function handleStatusMessage(bytes) {
  const payload = parseJson(bytes);
  // Another client may have changed the setup.
  if (payload.revision !== setup.value?.revision) updateSetup(await sendRequest("setup"));
  status.set(payload);
}

/** Show that the server has stopped, and reload the page once it responds again. */
function handleDisconnect() {
  if (status.value) status.set({ ...status.value, state: "stopped", fps: null });
  const reloadIfAvailable = () =>
    sendRequest("setup").then(
      () => location.reload(),
      () => {},
    );
  setInterval(reloadIfAvailable, RECONNECT_INTERVAL_MS);
}

export const connect = () => openStream("status", handleStatusMessage, handleDisconnect);
