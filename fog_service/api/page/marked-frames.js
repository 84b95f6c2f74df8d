// A counting region's part of its card, and the list of its marked frames.

import { stateText } from "../shared/states.js";
import { ask, count, el, empty, name, notice, put, quiet } from "../shared/view.js";
import { frameShown } from "./camera-view.js";
import { MarkView } from "./mark-view.js";
import { button, openMarker, uploader } from "./marker.js";
import { tally } from "./marks.js";
import { learnMarks, RegionFrames } from "./region-frames.js";
import { refresh } from "./route.js";

export function countingControls(camera, { region, waiting }) {
  const frames = new RegionFrames(camera.name, region);
  return [
    waiting && el("p", {}, `It does not count yet: ${waiting}.`),
    el("div", { className: "row" },
      camera.online && button("Mark things", () => openMarker(frames, frameShown()), { className: "primary", ariaLabel: `Mark things in ${region}` }),
      button("Marked frames", () => showMarkedFrames(frames), { ariaLabel: `Marked frames of ${region}` })),
  ];
}

function showMarkedFrames(frames) {
  const [list, news] = [el("div", { className: "stack" }), el("div", { className: "stack", role: "status" })];
  const fail = (error) => put(news, notice("bad", error.message));
  const mark = (...sources) => {
    put(news);
    openMarker(frames, ...sources).then(load).catch(fail);
  };

  async function load() {
    const [rows, own] = await Promise.all([frames.marked(), frames.classes()]);
    const classes = [...new Set([...own, ...rows.flatMap(({ things }) => things.map(({ label }) => label))])];
    const cards = rows.map((row) => el("article", {},
      row.kept ? preview(frames, row, classes) : el("div", { className: "frame" }, quiet("No picture is kept")),
      el("strong", {}, stateText(tally(row.things))),
      el("div", { className: "row" },
        row.kept && button("Correct", () => mark(row.frame), { className: "small" }),
        button("Take back", () => takeBack(row).catch(fail), { className: "small danger" }))));
    put(list, rows.length ? [quiet(`${count(rows.length, "frame")}, the newest first.`), el("div", { className: "gallery" }, cards)] : empty("No frame is marked yet."));
  }

  async function takeBack({ frame }) {
    let sent;
    await ask({
      title: "Take this frame back?",
      text: "The region forgets its marks, and its things are taken out of their classes.",
      action: "Take back",
      danger: true,
      submit: async () => (sent = await frames.takeBack(frame)),
    });
    if (!sent) return;
    const [told] = await Promise.all([learnMarks(sent, "The frame is taken back."), load()]);
    put(news, told);
  }

  const dialog = el("dialog", { className: "marked-frames", ariaLabel: `Marked frames of ${frames.region}` },
    el("div", { className: "stack" },
      el("div", { className: "row" },
        el("h2", {}, "Marked frames of ", name(frames.region)),
        uploader((files) => mark(...files)),
        button("Close", () => dialog.close(), { autofocus: true })),
      news, list));
  dialog.onclose = () => {
    dialog.remove();
    refresh();
  };
  document.body.append(dialog);
  dialog.showModal();
  load().catch(fail);
}

function preview(frames, { frame, box, things }, classes) {
  const canvas = el("canvas", { role: "img", ariaLabel: "The frame, with its marks" });
  const holder = el("div", { className: "frame" }, canvas);
  frames.picture(frame).then((image) => {
    new MarkView(canvas, image, box).paint(things, classes);
    image.close();
  }, (error) => put(holder, quiet(error.message)));
  return holder;
}
