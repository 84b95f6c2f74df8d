// The questions that change cameras and regions.

import { api } from "../shared/api.js";
import { ask, el } from "../shared/view.js";

const SOURCE_HELP = "An RTSP, snapshot or MJPEG URL, or a device such as /dev/video0.";
const WHOLE = [0, 0, 1, 1];

export const pathOf = (camera) => `cameras/${encodeURIComponent(camera)}`;

const put = (camera, json) => api(pathOf(camera), { method: "PUT", json });
const textField = (more) => el("input", { autocomplete: "off", autocapitalize: "off", spellcheck: false, dir: "auto", ...more });
const nameField = (more) => textField({ required: true, maxLength: 64, pattern: "[^\\/]*[^\\/.][^\\/]*", title: "A name without a /", ...more });
const sourceField = (more) => textField({ placeholder: "rtsp://user:password@192.168.1.64/stream1", dir: "ltr", ...more });

const secondsField = (value) => el("input", { type: "number", min: "0", step: "any", value: value ?? "" });

async function connect(camera, source) {
  const row = await put(camera, { source: source.trim() || null });
  if (row.error) throw new Error(`Saved, but it gives no picture: ${row.error}`);
}

// Gives the new camera's name, if one was saved.
export async function addCamera(cameras) {
  let added;
  await ask({
    title: "Add a camera",
    text: `${SOURCE_HELP} Leave it empty for a camera that posts its pictures.`,
    fields: [["Name", nameField({ placeholder: "driveway" })], ["Source", sourceField()]],
    action: "Add",
    async submit(typed, source) {
      const camera = typed.trim();
      if (cameras.some(({ name }) => name === camera)) throw new Error("There is a camera of that name already.");
      added = camera;
      await connect(camera, source);
    },
  });
  return added;
}

export const changeSource = (camera) =>
  ask({
    title: `Change the source of “${camera.name}”`,
    text: SOURCE_HELP,
    fields: [["Source", sourceField({ required: true, pattern: ".*\\S.*" })]],
    action: "Save",
    submit: (source) => connect(camera.name, source),
  });

export const removeCamera = (camera) =>
  ask({
    title: `Remove “${camera.name}”?`,
    text: "Its regions go with it. Its events, its pictures in the inbox and all that it has taught stay.",
    action: "Remove",
    danger: true,
    submit: () => api(pathOf(camera.name), { method: "DELETE" }),
  });

export const regionPath = (camera, region) => `${pathOf(camera.name)}/regions/${encodeURIComponent(region)}`;

// Where a region is in the present picture, after a knock that it has followed.
export const followed = ({ box, shift }) => box.map((edge, n) => Math.min(1, Math.max(0, edge + shift[n % 2])));

export const confirmRegions = (camera) => api(`${pathOf(camera.name)}/confirmed`, { method: "PUT" });

export const changeSilence = (camera) =>
  ask({
    title: `How long may “${camera.name}” stay silent?`,
    text: "If it posts nothing for longer, the node reports that as a problem.",
    fields: [["Seconds (empty: for ever)", secondsField(camera.longest_silence)]],
    action: "Save",
    submit: (seconds) => put(camera.name, { longest_silence: Number(seconds) || null }),
  });

export const isUndivided = ({ regions }) => Object.keys(regions).join() === "frame" && `${regions.frame.box}` === `${WHOLE}`;

// Adds a region if `region` is null. `drawn` is a box that was just drawn.
export function editRegion(camera, region, drawn) {
  const box = drawn ?? (region ? followed(camera.regions[region]) : WHOLE);
  const classes = camera.regions[region]?.classes ?? [];
  const edges = box.map((edge) => +(100 * edge).toFixed(2)).join(" ");
  return ask({
    title: region ? `Edit “${region}”` : "Name the region",
    fields: [
      ["Name", nameField({ value: region ?? "", placeholder: "gate" })],
      ["Classes that can appear here, one a line (empty: any)", el("textarea", { rows: 3, value: classes.join("\n"), placeholder: "open\nshut" })],
      ["What the region tells", el("select", {},
        el("option", { value: "state" }, "Its state, such as open or shut"),
        el("option", { value: "count", selected: camera.regions[region]?.count }, "How many things are in it"))],
      ["Left, top, right and bottom, in percent", textField({ value: edges, required: true })],
      ["Seconds that a change must last (empty: the usual 1 to 3)", secondsField(camera.regions[region]?.hold)],
    ],
    action: "Save",
    submit(typed, lines, tells, percents, hold) {
      const name = typed.normalize().trim().replace(/\s+/g, " ");
      if (name !== region && !isUndivided(camera) && Object.hasOwn(camera.regions, name)) throw new Error("There is a region of that name already.");
      const spec = { name, count: tells === "count", hold: hold === "" ? null : Number(hold) };
      if (percents !== edges) spec.box = percents.trim().split(/[\s,]+/).map((edge) => Number(edge) / 100);
      else if (drawn || !region) spec.box = box;
      if (lines !== classes.join("\n")) spec.classes = lines.split("\n").filter((line) => line.trim());
      return api(regionPath(camera, region ?? name), { method: "PUT", json: spec });
    },
  });
}

export const removeRegion = (camera, region) =>
  ask({
    title: `Remove the region “${region}”?`,
    action: "Remove",
    danger: true,
    submit: () => api(regionPath(camera, region), { method: "DELETE" }),
  });
