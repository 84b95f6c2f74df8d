// What is happening: every camera with its regions' states, those in trouble first; and the latest events.

import { api } from "../shared/api.js";
import { stateLine, statePill, stateText } from "../shared/states.js";
import { $, count, draw, el, empty, name, pill, put } from "../shared/view.js";
import { addCamera } from "./camera-actions.js";
import { boxesOf, frameOf } from "./camera-view.js";
import { showEvents } from "./event-cards.js";
import { troubleOf } from "./problems.js";
import { go, linkTo } from "./route.js";

const EVENTS_SHOWN = 6;
const MOST_LINES = 6; // past so many regions, those in one state share a line
const PICTURE_SIDE = 640;
const PICTURE_SECONDS = 10; // each picture costs the node a frame's decoding

let cameras = [];
const tiles = new Map(); // by the camera's name; they last, so that their pictures do not blink

export async function showOverview(node) {
  cameras = node.cameras;
  const inOrder = [...cameras.filter(troubleOf), ...cameras.filter((camera) => !troubleOf(camera))];
  const names = inOrder.map((camera) => camera.name);
  for (const known of tiles.keys()) if (!names.includes(known)) tiles.delete(known);
  for (const each of names) if (!tiles.has(each)) tiles.set(each, newTile(each));
  draw("camera-list", names, () => (names.length
    ? el("div", { className: "cameras" }, names.map((each) => tiles.get(each).element))
    : empty("Add a camera and draw a box. The inbox then asks you to name what it sees.")));
  draw("camera-count", names.length, (total) => total > 0 && `${total}`);
  const pictures = inOrder.map((camera) => tiles.get(camera.name).update(camera));
  const events = await api(`events?last=${EVENTS_SHOWN}`);
  $("latest").hidden = !events.length;
  showEvents("events", events, node);
  await Promise.all(pictures);
}

function newTile(camera) {
  const image = el("img", { alt: "", hidden: true });
  const [boxes, blank] = [el("div", { className: "boxes" }), el("p", { className: "empty" })];
  const facts = el("div", { className: "facts" });
  const element = el("a", { className: "camera", href: linkTo("camera", { name: camera }) },
    el("div", { className: "frame" }, el("div", { className: "view" }, image, boxes), blank), facts);
  let [told, pictured] = ["", 0];

  async function update(row) {
    const regions = Object.entries(row.regions).map(([region, { confidence, ...steady }]) => [region, steady]);
    const now = JSON.stringify([regions, row.online, troubleOf(row), new Date().toDateString()]);
    if (now !== told) {
      [told, pictured] = [now, 0];
      element.classList.toggle("troubled", Boolean(troubleOf(row)));
      blank.textContent = row.error ? "Offline" : "No picture yet";
      put(boxes, boxesOf(row));
      put(facts,
        el("div", { className: "row spread" }, el("h3", {}, name(camera)), troubleOf(row) && pill("bad", troubleOf(row))),
        regions.length > MOST_LINES ? byState(row) : el("ul", { className: "states" }, regions.map(([region, state]) => stateLine(name(region), state))));
    }
    const { top, bottom } = element.getBoundingClientRect();
    if (bottom < -innerHeight || top > 2 * innerHeight || Date.now() - pictured < 1000 * PICTURE_SECONDS) return;
    pictured = Date.now();
    const frame = await frameOf(row, `side=${PICTURE_SIDE}&glance=true`);
    URL.revokeObjectURL(image.src);
    if (frame) image.src = frame.url;
    image.hidden = !frame;
  }
  return { element, update };
}

function byState({ regions }) {
  const groups = new Map();
  for (const [region, row] of Object.entries(regions)) groups.set(stateText(row), [...(groups.get(stateText(row)) ?? []), region]);
  return [...groups.values()].map((names) => el("div", {},
    el("p", { className: "row spread" }, count(names.length, "region"), statePill(regions[names[0]])),
    el("p", { className: "quiet" }, names.flatMap((region, n) => [n > 0 && ", ", name(region)]))));
}

$("add-camera").onclick = async () => {
  const added = await addCamera(cameras);
  if (added) go("camera", { name: added });
};
