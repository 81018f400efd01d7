// One poll of the overview, which paces everything that is live. A hidden tab asks for nothing.

import { api } from "./api.js";

const INTERVAL_MS = 2000;

const updates = new EventTarget();
let latest = null;
let asked = 0;

/** Fetch it now, as after a change. An answer that a later one has overtaken is dropped. */
export async function refresh() {
  const turn = ++asked;
  const overview = await api.get("/overview");
  if (turn !== asked) return;
  latest = overview;
  updates.dispatchEvent(new Event("overview"));
}

/** Poll until `signal`. `onResult` gets each attempt's error, or null. */
export async function follow(signal, onResult) {
  const attempt = () => (!document.hidden || !latest) && refresh().then(() => onResult(null), onResult);
  document.addEventListener("visibilitychange", attempt, { signal });
  while (!signal.aborted) {
    await attempt();
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  }
}

/** Calls `draw` with every overview until `signal`. Resolves after the first. */
export function watch(signal, draw) {
  return new Promise((resolve) => {
    if (signal.aborted) return;
    const watcher = () => resolve(void draw(latest));
    updates.addEventListener("overview", watcher, { signal });
    if (latest) watcher();
  });
}

/** Calls `draw` with what `route` answers, now and whenever that has changed. Only the first try can reject. */
export async function poll(route, signal, draw) {
  let seen;
  let turns = 0;
  async function ask() {
    const turn = ++turns;
    const answer = await api.get(route, signal);
    const text = JSON.stringify(answer);
    if (turn !== turns || text === seen) return;
    seen = text;
    await draw(answer);
  }
  await ask();
  const known = latest;
  watch(signal, (overview) => overview !== known && ask().catch(() => {}));
}
