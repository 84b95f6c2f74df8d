// A camera's picture, with its regions on it, and drawing a new box there.

import { request } from "../shared/api.js";
import { stateText } from "../shared/states.js";
import { $, draw, el, name } from "../shared/view.js";
import { followed, pathOf } from "./camera-actions.js";

const LONGEST_SIDE = 1280;
const SMALLEST_BOX = 0.01; // of the frame; anything less was a click

const picture = /** @type {HTMLImageElement} */ ($("picture"));
let shown = null; // a camera's name

// The id of the frame that the user is looking at.
export const frameShown = () => picture.dataset.frame;

// Its latest frame, if it has one. The caller revokes the URL.
export async function frameOf(camera, query) {
  const reply = camera.online && await request(`${pathOf(camera.name)}/picture?${query}`).catch(() => null);
  return reply && { id: reply.headers.get("Frame-Id"), url: URL.createObjectURL(await reply.blob()) };
}

const outlines = (camera) =>
  Object.entries(camera.regions).map(([region, row]) => ({ region, edges: followed(row), state: stateText(row), unknown: row.unknown }));

export const boxesOf = (camera) => outlines(camera).map(box);

export async function showPicture(camera) {
  if (shown !== camera.name) picture.hidden = true;
  shown = camera.name;
  draw("boxes", outlines(camera), () => boxesOf(camera));
  const frame = await frameOf(camera, `side=${LONGEST_SIDE}`);
  if (shown !== camera.name) return URL.revokeObjectURL(frame?.url);
  URL.revokeObjectURL(picture.src);
  picture.onload = () => (picture.dataset.frame = frame.id);
  if (frame) picture.src = frame.url;
  picture.hidden = !frame;
}

// The region as the user sees it now. It is cut out here, since the node may keep no pictures.
export function cutOut([left, top, right, bottom]) {
  const { naturalWidth: width, naturalHeight: height } = picture;
  const canvas = el("canvas", { className: "cut-out", width: Math.ceil(width * (right - left)), height: Math.ceil(height * (bottom - top)) });
  canvas.getContext("2d").drawImage(picture, -width * left, -height * top);
  return canvas;
}

function box({ region, edges, state, unknown }) {
  const element = el("div", { className: `box ${unknown ? "unknown" : state ? "known" : ""}` },
    el("span", {}, el("span", { className: "region-name" }, name(region), state && ": "), state && name(state)));
  return place(element, edges);
}

function place(element, edges) {
  const [left, top, right, bottom] = edges;
  element.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  return element;
}

// While `take` is set, a drag on the picture hands it the box.
export function onBoxDrawn(take) {
  const view = $("view");
  view.classList.toggle("drawing", Boolean(take));
  view.onpointerdown = take && ((down) => {
    const area = view.getBoundingClientRect();
    const share = (offset, length) => +Math.min(1, Math.max(0, offset / length)).toFixed(4);
    const edges = (now) => {
      const xs = [down, now].map(({ clientX }) => share(clientX - area.left, area.width));
      const ys = [down, now].map(({ clientY }) => share(clientY - area.top, area.height));
      return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
    };
    view.setPointerCapture(down.pointerId);
    view.onpointermove = (now) => (place($("sketch"), edges(now)).hidden = false);
    view.onpointerup = view.onpointercancel = (now) => {
      view.onpointermove = view.onpointerup = view.onpointercancel = null;
      $("sketch").hidden = true;
      const [left, top, right, bottom] = edges(now);
      if (now.type === "pointerup" && Math.min(right - left, bottom - top) >= SMALLEST_BOX) take(edges(now));
    };
  });
}
