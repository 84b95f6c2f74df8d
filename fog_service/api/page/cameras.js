// The cameras, one at a time, with their regions' states; and the latest events.

import { api } from "../shared/api.js";
import { $, count, draw, el, empty, growing, name, notice, pill, quiet, when } from "../shared/view.js";
import * as actions from "./camera-actions.js";
import { onBoxDrawn, showPicture, stateText } from "./camera-view.js";
import { askForClass } from "./pictures.js";
import { learnAndTell, newRound } from "./rounds.js";

const EVENTS_SHOWN = 6;
const REGIONS_SHOWN = 4;
const CLASS_BUTTONS = 8; // for a region that lists no classes, if the node knows no more than this

let cameras = [];
let labels = [];
let chosen = null; // a camera's name
let drawing = null; // { region }, which is null for a new one
let refresh;
const regionList = growing(REGIONS_SHOWN, () => refresh());

const current = () => cameras.find((camera) => camera.name === chosen) ?? cameras[0];

const button = (text, ariaLabel, act, more = {}) =>
  el("button", { type: "button", ariaLabel, onclick: async () => (await act(), refresh()), ...more }, text);

export async function showCameras(known, refreshPage) {
  [labels, refresh] = [known, refreshPage];
  const [rows, events, outlets] = await Promise.all(["cameras", `events?last=${EVENTS_SHOWN}`, "events/outlets"].map((path) => api(path)));
  cameras = rows;
  draw("events", events, () => (events.length ? events.toReversed().map(eventRow) : empty("A change of a region's state appears here.")));
  draw("outlets", outlets, () => (outlets.length ? outlets.map(outletPill) : quiet("Send them on with --mqtt or --webhook.")));

  const camera = current();
  $("camera").hidden = !camera;
  draw("camera-list", [cameras.map((each) => [each.name, each.online, each.error]), camera?.name], () => cameras.map(tab));
  draw("camera-notices", camera ? [camera.error, camera.overloaded, camera.post_path, camera.online] : null, () => notices(camera));
  if (!camera) return;
  draw("camera-tools", [camera.name, camera.address, drawing], tools);
  const steady = Object.entries(camera.regions).map(([region, { confidence, ...row }]) => [region, row]);
  draw("regions", [camera.name, camera.online, steady, labels, regionList.shown], () => [
    ...steady.slice(0, regionList.shown).map(regionCard),
    regionList.more(steady.length, "regions"),
  ]);
  await showPicture(camera);
}

function tab(camera) {
  const tone = camera.error ? "bad" : camera.online ? "good" : "";
  const choose = () => {
    chosen = camera.name;
    setDrawing(null);
    $("taught").replaceChildren();
  };
  return button([name(camera.name), camera.error && " · offline"], `Show ${camera.name}`, choose,
    { className: tone, ariaPressed: `${camera === current()}` });
}

function notices(camera) {
  if (!camera) return empty("Add a camera and draw a box. The inbox then asks you to name what it sees.");
  const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return [
    camera.error && notice("bad", `Offline, and being tried again: ${camera.error}`),
    camera.overloaded && notice("warn", "The node is overloaded. It looks less often, and may miss short changes."),
    camera.post_path && el("details", { open: !camera.online },
      el("summary", {}, "Where the camera posts its pictures"),
      el("input", { readOnly: true, ariaLabel: "The URL to post to", value: new URL(`.${camera.post_path}`, location).href, onfocus: ({ target }) => target.select() }),
      isLocal && quiet("The camera needs this machine's address on your network in that URL, and the node must " +
        "listen there: start it with FOGSIEVE_REST_HOST=0.0.0.0 and a FOGSIEVE_API_KEY.")),
  ];
}

function setDrawing(wanted) {
  drawing = wanted;
  onBoxDrawn(wanted && ((box) => finishDrawing(box).then(refresh)));
  if (wanted) $("view").scrollIntoView({ block: "nearest" });
}

function finishDrawing(box) {
  const { region } = drawing;
  setDrawing(null);
  return actions.editRegion(current(), region, box ?? current().regions[region]?.box);
}

function tools([camera, address]) {
  if (drawing) {
    return [
      el("strong", {}, "Drag a box on the picture."),
      button("Type its edges", null, () => finishDrawing()),
      button("Cancel", "Cancel drawing", () => setDrawing(null)),
    ];
  }
  return [
    button("Draw a region", null, () => setDrawing({ region: null }), { className: "primary" }),
    button("Source", `Change the source of ${camera}`, () => actions.changeSource(current())),
    button("Remove", `Remove ${camera}`, () => actions.removeCamera(current()), { className: "danger" }),
    address && quiet(address),
  ];
}

function regionCard([region, row]) {
  const state = stateText(row);
  const choices = row.classes ?? (labels.length <= CLASS_BUTTONS ? labels : []);
  const others = choices.filter((label) => label !== row.label);
  return el("div", { className: "region" },
    el("div", { className: "row" },
      el("h3", {}, name(region)),
      row.since && quiet(`since ${when(row.since)}`),
      state ? pill(row.unknown ? "warn" : "good", name(state)) : quiet(current().online && !labels.length ? "not taught yet" : "no state")),
    current().online && el("div", { className: "row" },
      quiet(state ? "That’s wrong? It is" : "Teach this as"),
      others.map((label) => button(name(label), `Teach ${region} as ${label}`, () => teach(region, label))),
      button(state || others.length ? "Another…" : "A class…", `Teach ${region} as another class`,
        async () => teach(region, await askForClass(`What does “${region}” show now?`, "Teach")))),
    el("div", { className: "row" },
      button("Edit", `Edit ${region}`, () => actions.editRegion(current(), region, row.box)),
      button("Redraw", `Redraw ${region}`, () => setDrawing({ region })),
      !actions.isUndivided(current()) &&
        button("Remove", `Remove the region ${region}`, () => actions.removeRegion(current(), region), { className: "danger" })));
}

async function teach(region, label) {
  if (!label) return;
  const tell = (...parts) => $("taught").replaceChildren(...parts);
  try {
    const path = `${actions.pathOf(current().name)}/regions/${encodeURIComponent(region)}/teach?round=${newRound()}`;
    await learnAndTell(await api(path, { method: "POST", json: { label } }), tell);
  } catch (error) {
    tell(notice("bad", error.message));
  }
}

const eventRow = (event) =>
  el("div", { className: "row" },
    el("span", {}, name(event.camera), " · ", name(event.region), ": ",
      el("strong", {}, name(event.online ? stateText(event) : "offline")),
      event.previous && quiet(" (was ", name(event.previous), ")")),
    quiet(when(event.time, { second: "2-digit" })));

const outletPill = ({ address, waiting, error }) =>
  error ? pill("bad", `${address}: ${error}; ${count(waiting, "event")} waiting`) : pill("good", `To ${address}`);

$("add-camera").onclick = async () => {
  chosen = (await actions.addCamera(cameras)) ?? chosen;
  refresh?.();
};
