// How a region's state is put into words, for a region's row and for an event alike.

import { el, name, number, pill, quiet, sinceWhen } from "./view.js";

/**
 * @typedef {object} State
 * @property {string?} label
 * @property {boolean} unknown
 * @property {Record<string, number>?} [counts] empty while a counting region has no state
 * @property {number?} [unnamed]
 */

/** @param {State} state */
export function stateText({ label, unknown, counts, unnamed }) {
  if (unknown) return "unknown";
  if (!counts) return label;
  const things = [...Object.entries(counts).sort(), ["unknown", unnamed]].filter(([, found]) => found);
  // Each name is isolated, so that a right-to-left one keeps its own number.
  return things.map(([kind, found]) => `${number(found)} \u2068${kind}\u2069`).join(", ") || (Object.keys(counts).length ? "nothing" : null);
}

/** @param {State} state */
export const statePill = (state, otherwise = "no state") =>
  (stateText(state) ? pill(`state ${state.unknown ? "warn" : "good"}`, name(stateText(state))) : quiet(otherwise));

// One line of a list of regions. In the server's rows, a camera's trouble stands before any state.
export const stateLine = (title, row) =>
  el("li", {}, el("span", {}, title, " ", row.since && stateText(row) && !row.trouble && el("span", { className: "quiet since" }, sinceWhen(row.since))),
    row.trouble ? pill("state bad", row.trouble) : statePill(row));
