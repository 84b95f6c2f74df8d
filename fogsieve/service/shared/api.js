// Requests to the service that served the page, with its key if it asks for one.

import { ask, draw, el, notice } from "./view.js";

const BUSY_ATTEMPTS = 8;
let asking = null;

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** @typedef {RequestInit & { json?: object }} Options */

/** @type {(path: string, options?: Options, key?: string) => Promise<Response>} */
async function send(path, { json, ...options } = {}, key = sessionStorage.getItem("key")) {
  const headers = /** @type {Record<string, string>} */ ({});
  // A header holds bytes, so a key goes as UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  if (json) headers["Content-Type"] = "application/json";
  try {
    return await fetch(`v1/${path}`, { body: json && JSON.stringify(json), ...options, headers });
  } catch {
    throw new Error("No answer. Check that fogsieve is still running and that this device can reach it.");
  }
}

const askForKey = () =>
  ask({
    title: "This service needs its key",
    text: "Enter the value of FOGSIEVE_API_KEY. It is kept until you close this tab.",
    fields: [["API key", el("input", { type: "password", required: true, autocomplete: "current-password" })]],
    action: "Unlock",
    cancel: null,
    async submit(key) {
      if ((await send("status", {}, key.trim())).status === 401) throw new Error("That is not the key.");
      sessionStorage.setItem("key", key.trim());
    },
  }).finally(() => (asking = null));

/** @type {(path: string, options?: Options) => Promise<Response>} */
export async function request(path, options) {
  for (let busy = 0; ; ) {
    const response = await send(path, options);
    if (response.status === 401) await (asking ??= askForKey());
    else if (response.status === 429 && ++busy < BUSY_ATTEMPTS) {
      await sleep(Number(response.headers.get("Retry-After")) || 1);
    } else if (response.ok) return response;
    else {
      const reply = await response.json().catch(() => ({}));
      const detail = Array.isArray(reply.detail) ? reply.detail[0].msg : reply.detail;
      throw Object.assign(new Error(detail ?? `The service answered ${response.status}.`), { reply });
    }
  }
}

/** @type {(path: string, options?: Options) => Promise<any>} */
export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}

// Runs `update` now and then while the page is in view. Returns a way to run it at once.
export function poll(update, seconds) {
  async function refresh() {
    const problem = await update().then(() => null, (error) => {
      if (error instanceof TypeError || error instanceof ReferenceError) reportError(error); // a fault of the page, and no refusal
      return error.message;
    });
    draw("problem", problem, (text) => text && notice("bad", text));
  }
  (async () => {
    await refresh();
    for (;;) {
      await sleep(seconds);
      if (!document.hidden) await refresh();
    }
  })();
  return refresh;
}
