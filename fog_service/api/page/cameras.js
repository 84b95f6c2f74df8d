// The cameras, one at a time, with their regions' states; and the latest events.

import { shortScore } from "../shared/accuracy.js";
import { api } from "../shared/api.js";
import { $, count, draw, el, empty, growing, name, notice, pill, quiet, when } from "../shared/view.js";
import * as actions from "./camera-actions.js";
import { cutOut, frameShown, onBoxDrawn, showPicture, stateText } from "./camera-view.js";
import { askForClass } from "./pictures.js";
import { learnAndTell, newRound } from "./rounds.js";

const EVENTS_SHOWN = 6;
const REGIONS_SHOWN = 4;
const CLASS_BUTTONS = 8; // for a region that lists no classes, if the node knows no more than this
const PROBLEMS = {
  moved: "The camera has moved too far to follow, so its regions are unknown. Put it back, or redraw them.",
  frozen: "The camera has given the very same picture for ten minutes. Restart it.",
  covered: "The lens shows nothing. Clear it, or teach the regions what this picture means.",
  silent: "The camera has posted nothing for longer than it may.",
};

let cameras = [];
let scores = [];
let labels = [];
let chosen = null; // a camera's name
let drawing = null; // { region }, which is null for a new one
let refresh;
const regionList = growing(REGIONS_SHOWN, () => refresh());

const current = () => cameras.find((camera) => camera.name === chosen) ?? cameras[0];

const button = (text, ariaLabel, act, more = {}) =>
  el("button", { type: "button", ariaLabel, onclick: async () => (await act(), refresh()), ...more }, text);

export async function showCameras(known, quality, refreshPage) {
  [labels, scores, refresh] = [known, quality?.regions ?? [], refreshPage];
  const [rows, events, outlets] = await Promise.all(["cameras", `events?last=${EVENTS_SHOWN}`, "events/outlets"].map((path) => api(path)));
  cameras = rows;
  draw("events", events, () => (events.length ? events.toReversed().map(eventRow) : empty("A change of a region's state appears here.")));
  draw("outlets", outlets, () => (outlets.length ? outlets.map(outletPill) : quiet("Send them on with --mqtt or --webhook.")));

  const camera = current();
  $("camera").hidden = !camera;
  draw("camera-list", [cameras.map((each) => [each.name, each.online, each.error, each.problem]), camera?.name], () => cameras.map(tab));
  draw("camera-notices", camera ? [camera.error, camera.problem, camera.overloaded, camera.post_path, camera.online] : null, () => notices(camera));
  if (!camera) return;
  draw("camera-tools", [camera.name, camera.address, drawing], tools);
  const steady = Object.entries(camera.regions).map(([region, { confidence, ...row }]) => [region, row]);
  draw("regions", [camera.name, camera.online, steady, labels, regionList.shown], () => [
    ...steady.slice(0, regionList.shown).map(regionCard),
    regionList.more(steady.length, "regions"),
  ]);
  $("regions").querySelectorAll(".figures-of-region").forEach((line, n) => line.replaceChildren(...figures(camera, steady[n][0])));
  await showPicture(camera);
}

function tab(camera) {
  const tone = camera.error || camera.problem ? "bad" : camera.online ? "good" : "";
  const choose = () => {
    chosen = camera.name;
    setDrawing(null);
    $("taught").replaceChildren();
  };
  return button([name(camera.name), camera.error && " · offline", camera.problem && ` · ${camera.problem}`], `Show ${camera.name}`, choose,
    { className: tone, ariaPressed: `${camera === current()}` });
}

function notices(camera) {
  if (!camera) return empty("Add a camera and draw a box. The inbox then asks you to name what it sees.");
  const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return [
    camera.error && notice("bad", `Offline, and being tried again: ${camera.error}`),
    camera.problem && notice("bad", PROBLEMS[camera.problem],
      camera.problem === "moved" && button("They are right", "Confirm the regions", () => actions.confirmRegions(current()))),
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
  return actions.editRegion(current(), region, box);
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
    !address && button("Longest silence", `Set the longest silence of ${camera}`, () => actions.changeSilence(current())),
    button("Remove", `Remove ${camera}`, () => actions.removeCamera(current()), { className: "danger" }),
    address && quiet(address),
  ];
}

function regionCard([region, row]) {
  const state = stateText(row);
  const choices = row.classes ?? [...new Set([...Object.keys(row.lessons), ...(labels.length <= CLASS_BUTTONS ? labels : [])])];
  const others = choices.filter((label) => label !== row.label);
  return el("div", { className: "region" },
    el("div", { className: "row" },
      el("h3", {}, name(region)),
      row.since && quiet(`since ${when(row.since)}`),
      state ? pill(row.unknown ? "warn" : "good", name(state)) : quiet(current().online && !labels.length ? "not taught yet" : "no state")),
    el("p", { className: "figures-of-region quiet" }),
    current().online && el("div", { className: "row" },
      quiet(state ? "That’s wrong? It is" : "Teach this as"),
      others.map((label) => button(name(label), `Teach ${region} as ${label}`, () => teach(region, () => label))),
      button(state || others.length ? "Another…" : "A class…", `Teach ${region} as another class`,
        () => teach(region, () => askForClass(`What did “${region}” show just now?`, "Teach")))),
    el("div", { className: "row" },
      button("Edit", `Edit ${region}`, () => actions.editRegion(current(), region)),
      button("Redraw", `Redraw ${region}`, () => setDrawing({ region })),
      !actions.isUndivided(current()) &&
        button("Remove", `Remove the region ${region}`, () => actions.removeRegion(current(), region), { className: "danger" })));
}

// They change with every look, so they are kept out of the card, whose buttons must stay put.
function figures({ name: camera, regions }, region) {
  const { label, confidence, lessons } = regions[region];
  const score = scores.find((each) => each.camera === camera && each.region === region);
  const taught = Object.entries(lessons).flatMap(([each, number], n) => [n ? ", " : "Taught ", `${number} `, name(each)]);
  return [
    ...(label ? [`${Math.round(100 * confidence)}% sure. `] : []),
    ...(score?.kind ? ["Right: ", shortScore(score), ". "] : []),
    ...(taught.length ? [...taught, "."] : ["No lessons of its own."]),
  ];
}

// The lesson is about the frame on the screen at the click, however long `chooseLabel` then takes.
async function teach(region, chooseLabel) {
  const [camera, frame] = [current(), frameShown()];
  const seen = cutOut(actions.followed(camera.regions[region]));
  const label = await chooseLabel();
  if (!label) return;
  const progress = el("div", { className: "stack" });
  const tell = (...parts) => progress.replaceChildren(...parts);
  $("taught").replaceChildren(progress);
  try {
    const path = `${actions.pathOf(camera.name)}/regions/${encodeURIComponent(region)}/teach?round=${newRound()}`;
    const lesson = await api(path, { method: "POST", json: { label, frame } });
    $("taught").prepend(el("div", { className: "row" },
      seen, el("span", {}, "Taught as ", el("strong", {}, name(label))),
      lesson.accepted > 0 && button("Undo", "Undo this lesson", () => undo(lesson))));
    refresh();
    await learnAndTell(lesson, tell);
  } catch (error) {
    tell(notice("bad", error.message));
  }
}

async function undo({ picture, previous }) {
  const round = newRound();
  const undone = api(`pictures/labels?round=${round}`, { method: "POST", json: { labels: { [picture]: previous } } })
    .then(() => api(`rounds?round=${round}`, { method: "POST" }));
  $("taught").replaceChildren(await undone.then(() => notice("good", "The lesson is undone."), (error) => notice("bad", error.message)));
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
