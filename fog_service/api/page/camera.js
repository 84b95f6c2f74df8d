// One camera: its picture, its regions' states, and teaching and changing those.

import { shortScore } from "../shared/accuracy.js";
import { api } from "../shared/api.js";
import { statePill, stateText } from "../shared/states.js";
import { $, draw, el, empty, growing, name, notice, put, quiet, selectAll, sinceWhen } from "../shared/view.js";
import * as actions from "./camera-actions.js";
import { cutOut, frameShown, onBoxDrawn, showPicture } from "./camera-view.js";
import { showEvents } from "./event-cards.js";
import { countingControls } from "./marked-frames.js";
import { askForClass } from "./pictures.js";
import { adviceOn } from "./problems.js";
import { classesToOffer, teachRegion } from "./region-lessons.js";
import { go, linkTo, queryOf, refresh } from "./route.js";

const EVENTS_SHOWN = 6;
const REGIONS_SHOWN = 4;

let camera; // its row
let labels = [];
let drawing = null; // { region }, which is null for a new one
const regionList = growing(REGIONS_SHOWN, refresh);

const button = (text, ariaLabel, act, more = {}) =>
  el("button", { type: "button", ariaLabel, onclick: async () => (await act(), refresh()), ...more }, text);

export async function showCamera(node, { name: wanted = "" }) {
  if (wanted !== camera?.name) {
    setDrawing(null);
    put($("taught"));
    $("camera-latest").hidden = true;
  }
  const row = node.cameras.find((each) => each.name === wanted);
  [camera, labels] = [row, node.status.head?.labels ?? []];
  $("camera").hidden = !camera;
  draw("camera-title", [wanted], () => name(wanted));
  draw("camera-notices", camera ? [camera.error, camera.problem, camera.post_path, camera.online] : null, notices);
  if (!camera) return;
  draw("camera-tools", [camera.name, camera.address, drawing], tools);
  const steady = Object.entries(camera.regions).map(([region, { confidence, ...rest }]) => ({ region, ...rest }));
  draw("regions", [camera.name, camera.online, steady, labels, regionList.shown], () => [
    ...steady.slice(0, regionList.shown).map(regionCard),
    regionList.more(steady.length, "regions"),
  ]);
  const [quality, events] = await Promise.all([
    node.status.head && api("quality"), api(`events?${queryOf({ camera: wanted, last: EVENTS_SHOWN })}`), showPicture(camera),
  ]);
  if (camera !== row) return; // a later call has overtaken this one
  $("regions").querySelectorAll(".figures-of-region").forEach((line, n) => put(line, figures(steady[n].region, quality?.regions ?? [])));
  $("camera-latest").hidden = !events.length;
  $("camera-history").setAttribute("href", linkTo("history", { camera: wanted }));
  showEvents("camera-events", events, node);
}

function notices() {
  if (!camera) return empty("This node has no camera of that name.");
  const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return [
    adviceOn(camera) && notice("bad", adviceOn(camera),
      camera.problem === "moved" && button("They are right", "Confirm the regions", () => actions.confirmRegions(camera))),
    camera.post_path && el("details", { open: !camera.online },
      el("summary", {}, "Where the camera posts its pictures"),
      el("input", { readOnly: true, ariaLabel: "The URL to post to", value: new URL(`.${camera.post_path}`, location.href).href, onfocus: selectAll }),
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
  return actions.editRegion(camera, region, box);
}

function tools([title, address]) {
  if (drawing) {
    return [
      el("strong", {}, "Drag a box on the picture."),
      button("Type its edges", null, () => finishDrawing()),
      button("Cancel", "Cancel drawing", () => setDrawing(null)),
    ];
  }
  return [
    button("Draw a region", null, () => setDrawing({ region: null }), { className: "primary" }),
    button("Source", `Change the source of ${title}`, () => actions.changeSource(camera)),
    !address && button("Longest silence", `Set the longest silence of ${title}`, () => actions.changeSilence(camera)),
    button("Remove", `Remove ${title}`, async () => await actions.removeCamera(camera) && go("cameras"), { className: "danger" }),
    address && quiet(address),
  ];
}

function regionCard(row) {
  const { region } = row;
  const state = stateText(row);
  const others = classesToOffer(row, labels).filter((label) => label !== row.label);
  return el("div", { className: "region" },
    el("div", { className: "row" },
      el("h3", {}, name(region)),
      row.since && quiet(sinceWhen(row.since)),
      statePill(row, camera.online && !labels.length ? "not taught yet" : "no state")),
    el("p", { className: "figures-of-region quiet" }),
    row.count && countingControls(camera, row),
    camera.online && !row.count && el("div", { className: "row" },
      quiet(state ? "That’s wrong? It is" : "Teach this as"),
      others.map((label) => button(name(label), `Teach ${region} as ${label}`, () => teach(region, () => label))),
      button(state || others.length ? "Another…" : "A class…", `Teach ${region} as another class`,
        () => teach(region, () => askForClass(`What did “${region}” show just now?`, "Teach")))),
    el("div", { className: "row" },
      button("History", `History of ${region}`, () => go("history", { camera: camera.name, region })),
      button("Edit", `Edit ${region}`, () => actions.editRegion(camera, region)),
      button("Redraw", `Redraw ${region}`, () => setDrawing({ region })),
      !actions.isUndivided(camera) &&
        button("Remove", `Remove the region ${region}`, () => actions.removeRegion(camera, region), { className: "danger" })));
}

// They change with every look, so they are kept out of the card, whose buttons must stay put.
function figures(region, scores) {
  const { label, confidence, lessons } = camera.regions[region];
  const score = scores.find((each) => each.camera === camera.name && each.region === region);
  const taught = Object.entries(lessons).flatMap(([each, number], n) => [n ? ", " : "Taught ", `${number} `, name(each)]);
  return [
    label && `${Math.round(100 * confidence)}% sure. `,
    (score?.kind || score?.much_is_new) && ["Right: ", shortScore(score), ". "],
    taught.length ? [...taught, "."] : "No lessons of its own.",
  ];
}

// The lesson is about the frame on the screen at the click, however long `chooseLabel` then takes.
async function teach(region, chooseLabel) {
  const [path, frame] = [`${actions.regionPath(camera, region)}/teach`, frameShown()];
  const seen = cutOut(actions.followed(camera.regions[region]));
  const label = await chooseLabel();
  if (label) await teachRegion(path, { label, frame }, $("taught"), seen);
}
