// One poll of the overview, which paces everything that is live. A hidden tab asks for nothing.

import { api } from "./api.js";

const INTERVAL_MS = 2000;

const updates = new EventTarget();
let latest = null;
let asked = 0;
let answered = 0;

/** Fetch it now, as after a change. An answer that a later one has overtaken is dropped. */
export async function refresh() {
  const turn = ++asked;
  const overview = await api.get("/overview");
  if (turn < answered) return;
  [latest, answered] = [overview, turn];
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

/** A stamp for `poll`, for what changes only with the components that serve. */
export const byRevision = (overview) => overview?.revision;

/**
 * Calls `draw` with what `route` answers, now and whenever that has changed. Only the first try can reject.
 * It asks again whenever `stampOf(overview)` is new, which by default is with every overview. A slow answer is
 * waited for, so that requests never pile up.
 */
export async function poll(route, signal, draw, stampOf = (overview) => overview) {
  let seen;
  let stamp;
  let isAsking = false;

  async function ask() {
    const askedAt = stampOf(latest);
    const answer = await api.get(route, signal);
    const text = JSON.stringify(answer);
    if (text !== seen) await draw(answer);
    [seen, stamp] = [text, askedAt];
  }

  async function catchUp() {
    if (isAsking) return;
    isAsking = true;
    try {
      while (stampOf(latest) !== stamp) await ask();
    } catch {
      // The shell tells of an outage, and the next overview brings another try.
    }
    isAsking = false;
  }

  await ask();
  watch(signal, catchUp);
}
