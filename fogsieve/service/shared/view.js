// Building blocks of both pages. Text only ever enters the document as text nodes.

/** @param {string} id */
export const $ = (id) => document.getElementById(id);
/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ ($(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

// Replaces what an element holds. Parts that are false are left out.
export const put = (element, ...parts) => element.replaceChildren(...parts.flat(2).filter(Boolean));

// For the `onfocus` of a field whose text is there to be copied or replaced.
export const selectAll = ({ target }) => target.select();

// Isolated, so that a right-to-left name cannot reorder what stands beside it.
export const name = (text) => el("bdi", {}, text);
export const quiet = (...text) => el("span", { className: "quiet" }, ...text);
export const empty = (...text) => el("p", { className: "empty" }, ...text);
export const pill = (tone, ...text) => el("span", { className: `pill ${tone}` }, ...text);
export const notice = (tone, text, action = null) =>
  el("div", { className: `notice ${tone}` }, el("span", {}, text), action);

export const figure = (value, meaning) =>
  el("p", {}, el("span", { className: "figure" }, value), el("br"), quiet(meaning));

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const count = (value, noun) =>
  `${number(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

export const when = (seconds, more = {}) =>
  new Date(1000 * seconds).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", ...more });

// The time alone, if it is today's.
export function sinceWhen(seconds) {
  const time = new Date(1000 * seconds);
  return `since ${time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString([], { timeStyle: "short" }) : when(seconds)}`;
}

export function duration(seconds) {
  if (seconds < 59.5) return `${Math.ceil(seconds - 0.5) || (seconds ? "<1" : 0)} s`;
  const minutes = Math.round(seconds / 60);
  const hours = Math.round(minutes / 60);
  if (minutes < 60) return `${minutes} min`;
  if (hours < 48) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${number(Math.floor(hours / 24))} d${hours % 24 ? ` ${hours % 24} h` : ""}`;
}

export function size(bytes) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  while (bytes >= 999.5 && units.length > 1) {
    bytes /= 1000;
    units.shift();
  }
  return `${Number(bytes.toPrecision(3))} ${units[0]}`;
}

export function ratio(baseline, spent) {
  const factor = Math.max(baseline, spent) / Math.min(baseline, spent);
  const rounded = factor < 10 ? factor.toFixed(1) : number(Math.round(factor));
  return `${rounded}× ${spent <= baseline ? "less" : "more"}`;
}

export function bar(share, strong) {
  const fill = el("div");
  fill.style.width = `${100 * share}%`;
  return el("div", { className: strong ? "bar strong" : "bar" }, fill);
}

// Each row is [title, share of the full width, value, whether it stands out].
export const bars = (rows) =>
  el("div", { className: "bars" },
    rows.flatMap(([title, share, value, strong]) => [
      name(title), bar(share, strong), el("span", {}, value),
    ]));

const STAGES = {
  uploaded: "Picture files",
  float32: "As float32 vectors",
  selected: "After selection",
  retained: "After summarising",
  encoded: "Encoded",
  sent: "Link, up",
  received: "Link, down",
};

export function savings(bytes) {
  const link = bytes.sent + bytes.received;
  if (!(bytes.uploaded || bytes.video) || !link) return [empty("Savings appear here once there is a camera or a class.")];
  const stages = Object.keys(STAGES).filter((stage) => bytes[stage]);
  const most = Math.max(...stages.map((stage) => bytes[stage]));
  return [
    el("div", { className: "figures" },
      bytes.video > 0 && figure(ratio(bytes.video, link), `on the link than the ${size(bytes.video)} of video read`),
      bytes.uploaded > 0 && figure(ratio(bytes.uploaded, link), "on the link than the picture files"),
      bytes.uploaded > 0 && figure(ratio(bytes.float32, link), "than float32 vectors")),
    bars(stages.map((stage) => [
      STAGES[stage], bytes[stage] / most, size(bytes[stage]), ["sent", "received"].includes(stage),
    ])),
  ];
}

// A list that shows `step` more entries on request, so that nothing scrolls inside the page.
export function growing(step, redraw) {
  const list = {
    shown: step,
    more: (total, noun) => total > list.shown &&
      el("button", { type: "button", className: "more", ariaLabel: `Show more ${noun}`, onclick: () => ((list.shown += 4 * step), redraw()) },
        `Show more (${number(total - list.shown)} left)`),
  };
  return list;
}

const drawn = new Map();

// Redraws a part only when its data has changed, and keeps the keyboard's place in it.
export function draw(id, data, render) {
  const json = JSON.stringify(data);
  if (drawn.get(id) === json) return;
  drawn.set(id, json);
  const focused = $(id).contains(document.activeElement) && document.activeElement.ariaLabel;
  put($(id), render(data));
  const controls = /** @type {NodeListOf<HTMLElement>} */ ($(id).querySelectorAll("button, a"));
  if (focused) [...controls].find((control) => control.ariaLabel === focused)?.focus();
}

/**
 * A modal question. `submit` gets the fields' values; if it throws, the dialog stays and says why.
 * @param {{ title: string, text?: string, body?: Node, fields?: [string, HTMLElement & { value: string }][],
 *   action?: string, danger?: boolean, submit?: (...values: string[]) => unknown, cancel?: string }} question
 * @returns {Promise<boolean>} whether it was answered
 */
export function ask({ title, text, body, fields = [], action, danger, submit, cancel = "Cancel" }) {
  const problem = el("div", { className: "stack", role: "alert" });
  const accept = action && el("button", { className: danger ? "primary danger" : "primary" }, action);
  const decline = cancel &&
    el("button", { type: "button", autofocus: !fields.length, onclick: () => dialog.close() }, cancel);
  const form = el("form", {},
    el("h2", {}, title),
    text && el("p", {}, text),
    body,
    fields.map(([label, input]) => el("label", {}, label, input)),
    problem,
    el("div", { className: "row" }, accept, decline));
  const dialog = el("dialog", { ariaLabel: title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await submit(...fields.map(([, input]) => input.value));
      dialog.close("done");
    } catch (error) {
      problem.replaceChildren(notice("bad", error.message));
    }
    form.ariaBusy = null;
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}
