// A config that is being edited: what is stored, and the operator's changes to it.

import { toJson } from "../core/api.js";

export const isSecret = (value) => Boolean(value?.$secret);
export const isTable = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isSecret(value);
export const same = (a, b) => toJson(a) === toJson(b);

const own = (table, key) => (isTable(table) && Object.hasOwn(table, key) ? table[key] : undefined);

export const valueAt = (values, path) => path.reduce(own, values);

const withValue = (table, [key, ...rest], value) => ({
  ...(isTable(table) ? table : {}),
  [key]: rest.length ? withValue(own(table, key), rest, value) : value,
});

export class Draft {
  #edits = new Map();

  constructor(stored) {
    this.stored = stored;
  }

  get size() {
    return this.#edits.size;
  }

  has(path) {
    return this.#edits.has(toJson(path));
  }

  get(path) {
    return this.has(path) ? this.#edits.get(toJson(path)) : valueAt(this.stored, path);
  }

  /** `fallback` is what holds while the file has no such key. Undefined removes the key. */
  set(path, value, fallback) {
    if (same(value, valueAt(this.stored, path) ?? fallback ?? undefined)) this.#edits.delete(toJson(path));
    else this.#edits.set(toJson(path), value);
  }

  /** Carries the changes over to a newer file, unless that differs in one of the changed keys. */
  rebase(stored) {
    const paths = [...this.#edits.keys()].map((key) => JSON.parse(key));
    const fits = paths.every((path) => same(valueAt(stored, path), valueAt(this.stored, path)));
    if (fits) this.stored = stored;
    return fits;
  }

  /** The changes as a JSON merge patch. */
  patch() {
    return [...this.#edits].reduce((patch, [key, value]) => {
      const path = JSON.parse(key);
      return withValue(patch, path, replacing(valueAt(this.stored, path), value));
    }, {});
  }
}

/** Tables merge, so a key that is gone must be named. */
function replacing(old, value) {
  if (!isTable(old) || !isTable(value)) return value ?? null;
  const keys = Object.keys({ ...old, ...value });
  return Object.fromEntries(keys.map((key) => [key, replacing(own(old, key), own(value, key))]));
}
