// One region's timeline: a lane for each state, or a line for each class's count.

import { duration, el, name, number, quiet } from "../shared/view.js";

const MOST_LANES = 8;
const SHADES = 5;
const FAINTEST = 0.4; // so that a state of a few seconds still shows in a month
const DAY_MINUTES = 1440;
const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720];
const MOST_TICKS = 8.5;
const MARGIN = 0.05; // of the period, at each end, where a tick's label would not fit
const ZOOM = 12;
const SHORTEST_SECONDS = 120;

function svg(tag, attributes, children = []) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

// `label` is a class to set off from the others. A click on a lane gives `showPeriod` the time around it.
export function timeline({ camera, region, seconds, watched, states, counts }, { since, until }, label, showPeriod) {
  const slotSeconds = (until - since) / watched.length;
  const ticks = ticksOf(since, until);

  function zoom({ clientX, currentTarget }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    const middle = since + (until - since) * (clientX - left) / width;
    const half = Math.max(SHORTEST_SECONDS, (until - since) / ZOOM) / 2;
    showPeriod(60 * Math.floor((middle - half) / 60), 60 * Math.ceil((middle + half) / 60));
  }

  function lane(title, summary, kind, marks) {
    const drawing = svg("svg", { viewBox: `0 0 ${watched.length} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
      [...ticks.map(({ at }) => svg("line", { x1: at * watched.length, x2: at * watched.length, y2: 1 })), ...marks]);
    return el("div", { className: `lane ${kind}` }, title, el("div", { className: "track", onclick: zoom }, drawing), el("span", {}, summary));
  }

  // One shape for each shade, however many slots have it.
  function bands(slots) {
    const shapes = Array(SHADES + 1).fill("");
    slots.forEach((spent, x) => spent > 0 && (shapes[Math.min(SHADES, Math.round(SHADES * spent / slotSeconds))] += `M${x} 0h1v1h-1z`));
    return shapes.map((d, shade) => svg("path", { d, class: "band", "fill-opacity": FAINTEST + (1 - FAINTEST) * shade / SHADES }));
  }

  const fade = (each) => (label && each.label !== label ? "faded" : "");
  const stateLane = (state) => lane(
    state.unknown ? el("em", {}, "unknown") : name(state.label),
    [duration(state.seconds), quiet(" · ", share(state.seconds / seconds))],
    `${state.unknown ? "unknown" : ""} ${fade(state)}`, bands(state.slots));
  const countLane = (count) => lane(
    count.label === null ? el("em", {}, "unknown things") : name(count.label),
    [`mean ${count.mean.toFixed(1)}`, quiet(` · most ${number(count.most)}`)],
    `count ${fade(count)}`, [svg("path", { class: "line", d: steps(count.slots, count.most) })]);

  const every = [...counts.map((each) => [each, countLane]), ...states.map((each) => [each, stateLane])];
  const shown = every.filter(([each], place) => place < MOST_LANES || each.label === label);
  const unwatched = until - since - seconds;
  const gaps = watched.map((spent) => (spent < 0.99 * slotSeconds ? slotSeconds - spent : 0));
  return el("div", { className: "timeline" },
    el("h3", {}, name(camera), " · ", name(region)),
    shown.map(([each, laneOf]) => laneOf(each)),
    gaps.some(Boolean) && lane(el("em", {}, "not watched"), duration(unwatched), "gap", bands(gaps)),
    every.length > shown.length && quiet(`and ${number(every.length - shown.length)} more`),
    el("div", { className: "axis quiet" }, ticks.map(tickLabel)));
}

// Round times of the browser's own clock. `at` is a share of the period.
function ticksOf(since, until) {
  const minutes = (until - since) / 60 / MOST_TICKS;
  const step = TICK_MINUTES.find((each) => each >= minutes) ?? DAY_MINUTES * Math.ceil(minutes / DAY_MINUTES);
  const ticks = [];
  for (let n = 0; ; n++) {
    const time = new Date(1000 * since);
    const at = (time.setHours(0, n * step, 0, 0) / 1000 - since) / (until - since);
    if (!(at < 1 - MARGIN)) return ticks;
    if (at > MARGIN) ticks.push({ time, at });
  }
}

function tickLabel({ time, at }) {
  const isMidnight = !time.getHours() && !time.getMinutes();
  const label = el("span", {}, time.toLocaleString([], isMidnight ? { month: "short", day: "numeric" } : { timeStyle: "short" }));
  label.style.left = `${100 * at}%`;
  return label;
}

const share = (part) => (part < 0.01 ? "<1%" : `${Math.round(100 * part)}%`);

// A line that is level within each slot, and broken where nothing was counted.
const steps = (means, most) => means.map((mean, x) =>
  (mean === null ? "" : `${(means[x - 1] ?? null) === null ? "M" : "L"}${x} ${0.92 - 0.84 * mean / (most || 1)}h1`)).join("");
