// The marker: a frozen frame of a counting region, on which the user marks every thing.

import { stateText } from "../shared/states.js";
import { ask, count, el, name, notice, number, put, quiet } from "../shared/view.js";
import { onChoice } from "./files.js";
import { Stage } from "./mark-stage.js";
import { colourOf } from "./mark-view.js";
import { Marks, tally } from "./marks.js";
import { classField } from "./pictures.js";
import { learnMarks } from "./region-frames.js";
import { refresh } from "./route.js";

const MOST_THINGS = 500; // the node's limit
const ZOOM_STEP = 1.6;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const button = (text, onclick, more = {}) => el("button", { type: "button", onclick, ...more }, text);

// A button, and the hidden field behind it. `take` gets the chosen files.
export function uploader(take) {
  const parts = [button("Upload a frame"), el("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, hidden: true })];
  onChoice(parts[0], parts[1], (chosen) => chosen.length && take(chosen.map(({ file }) => file)));
  return parts;
}

export const isMarking = () => Boolean(document.querySelector("dialog.marker"));

/**
 * Each of `sources` is a frame's id or a file. After them come the camera's new frames.
 * @param {import("./region-frames.js").RegionFrames} frames
 * @returns {Promise<boolean>} once it is closed: whether the first of them was left taught
 */
export const openMarker = (frames, ...sources) => new Marker(frames, sources).closed;

class Marker {
  #sheet = null; // the frame that is shown: its row, image, marks and stage, and its lesson once it is saved
  #first = null;
  #classes = [];
  #isBusy = false;

  #canvas = el("canvas", { tabIndex: 0, autofocus: true, ariaLabel: "The frame, with its marks" });
  #hint = el("p", { className: "hint" });
  #chips = el("div", { className: "row chips", role: "group", ariaLabel: "Classes" });
  #field = Object.assign(classField(), { required: false, ariaLabel: "Class name", enterKeyHint: "done" });
  #news = el("div", { className: "stack", role: "status" });
  #tools = el("div", { className: "row" });
  #actions = el("div", { className: "row actions" });
  #editor = el("div", { className: "stack" }, this.#tools, this.#chips, this.#field);

  constructor(frames, sources) {
    this.frames = frames;
    this.sources = sources;
    const zoom = (factor) => () => this.#sheet?.stage.zoomOnSelected(factor);
    this.pan = button("Pan", () => this.#togglePan(), { ariaPressed: "false", title: "A drag moves the picture" });
    this.dialog = el("dialog", { className: "marker", ariaLabel: `Mark things in ${frames.region}` },
      el("div", { className: "top" },
        el("h2", {}, name(frames.region), " ", quiet(name(frames.camera))),
        uploader(async (files) => await this.#mayLeave() && this.#next(files)),
        button("Close", () => this.#close())),
      el("div", { className: "stage" }, this.#canvas),
      el("div", { className: "zoom" },
        button("−", zoom(1 / ZOOM_STEP), { ariaLabel: "Zoom out" }), button("+", zoom(ZOOM_STEP), { ariaLabel: "Zoom in" }),
        button("Fit", zoom(0)), this.pan,
        quiet(el("span", { className: "by-mouse" }, "The wheel zooms. The right button pans, or removes a mark."),
          el("span", { className: "by-finger" }, "Two fingers zoom and pan."))),
      el("div", { className: "panel" }, el("div", { className: "stack" }, this.#hint, this.#news, this.#editor), this.#actions));
    this.#field.onchange = () => this.#takeTyped();
    this.dialog.onkeydown = (event) => this.#onKey(event);
    this.dialog.oncancel = (event) => {
      if (event.target !== this.dialog) return; // the file chooser's
      event.preventDefault();
      this.#close();
    };
    const watcher = new ResizeObserver(() => this.#sheet?.stage.paint());
    const warn = (event) => this.#hasUnsaved() && event.preventDefault();
    watcher.observe(this.#canvas);
    addEventListener("beforeunload", warn);
    this.closed = new Promise((resolve) => {
      this.dialog.onclose = () => {
        watcher.disconnect();
        removeEventListener("beforeunload", warn);
        this.dialog.remove();
        resolve(Boolean(this.#first?.lesson));
        refresh();
      };
    });
    document.body.append(this.dialog);
    this.dialog.showModal();
    this.#next();
  }

  // Runs one exchange with the node. The marks stay as they are if it fails.
  async #work(text, act) {
    this.#isBusy = true;
    put(this.#news, quiet(text));
    this.#show();
    try {
      put(this.#news, await act());
    } catch (error) {
      put(this.#news, notice("bad", error.message));
    }
    this.#isBusy = false;
    this.#show();
    (this.#sheet?.lesson ? this.#actions.querySelector("button") : this.#canvas).focus();
  }

  #next(files = []) {
    this.sources.unshift(...files);
    return this.#work("The node is looking at the frame…", async () => {
      const { frames } = this;
      const source = this.sources.shift() ?? await frames.latest();
      const id = source instanceof File ? (await frames.upload(source)).frame : source;
      if (id === this.#sheet?.row.frame) return notice("", "The camera has no newer frame yet.");
      const [row, image, classes] = await Promise.all([frames.things(id), frames.picture(id), frames.classes()]);
      this.#classes = [...new Set([...this.#classes, ...classes, ...row.things.map(({ label }) => label).filter(Boolean)])];
      const marks = new Marks(row.things, row.box, this.#sheet?.marks.label ?? this.#classes[0], () => this.#show());
      this.#sheet = { row, image, marks, stage: new Stage(this.#canvas, image, marks, () => this.#classes), lesson: null };
      this.#first ??= this.#sheet;
    });
  }

  #save(things) {
    const sheet = this.#sheet;
    return this.#work("Saving…", async () => {
      sheet.row.frame = await this.frames.restore(sheet.row, sheet.image);
      sheet.lesson = await this.frames.teach(sheet.row.frame, things);
      sheet.wasCleared = things.length < sheet.marks.all.length;
      if (sheet.wasCleared) sheet.marks.remove(sheet.marks.all);
      sheet.marks.select(null);
      return this.#follow(sheet.lesson, "The node has learned this frame.");
    });
  }

  #undoLesson() {
    const sheet = this.#sheet;
    const { lesson: { frame }, row } = sheet;
    return this.#work("Undoing…", async () => {
      const sent = await (row.marked ? this.frames.teach(frame, row.things) : this.frames.takeBack(frame));
      sheet.lesson = null;
      if (sheet.wasCleared) sheet.marks.undo();
      return this.#follow(sent, "The lesson is undone.");
    });
  }

  // A place that says how the learning goes. The user need not wait for it.
  #follow(sent, done) {
    const place = el("div", { className: "stack" }, quiet("Learning…"));
    learnMarks(sent, done).then((parts) => put(place, parts), (error) => put(place, notice("bad", error.message)));
    return place;
  }

  #hasUnsaved() {
    return this.#sheet?.marks.isEdited && !this.#sheet.lesson;
  }

  async #mayLeave() {
    return !this.#hasUnsaved() ||
      ask({ title: "Leave without saving?", text: "Your changes to this frame will be lost.", action: "Leave", danger: true, cancel: "Stay", submit() {} });
  }

  async #close() {
    if (await this.#mayLeave()) this.dialog.close();
  }

  #togglePan() {
    this.pan.ariaPressed = `${this.pan.ariaPressed !== "true"}`;
    this.#show();
  }

  #takeTyped() {
    const label = this.#field.value.normalize().trim().replace(/\s+/g, " ");
    this.#field.value = "";
    if (!label) return;
    this.#classes = [...new Set([...this.#classes, label])];
    this.#sheet.marks.choose(label);
  }

  #onKey(event) {
    const { key, target, ctrlKey, metaKey, isComposing } = event;
    const { marks, stage } = this.#sheet && !this.#sheet.stage.isLocked ? this.#sheet : {};
    if (isComposing) return;
    if (target === this.#field) {
      if (key === "Escape") this.#field.value = "";
      else if (key !== "Enter") return;
      this.#canvas.focus();
    } else if (key === "Escape") marks?.selected ? marks.select(null) : this.#close();
    else if (!marks || ((ctrlKey || metaKey) && key !== "z")) return;
    else if (ctrlKey || metaKey) marks.undo();
    else if ((key === "Delete" || key === "Backspace") && marks.selected) marks.remove([marks.selected]);
    else if (/^[1-9]$/.test(key) && this.#classes[key - 1]) marks.choose(this.#classes[key - 1]);
    else if (Object.hasOwn(ARROWS, key)) stage.nudge(ARROWS[key]);
    else return;
    event.preventDefault();
  }

  #show() {
    const sheet = this.#sheet;
    const hadFocus = this.dialog.contains(document.activeElement);
    this.#editor.hidden = !sheet || Boolean(sheet.lesson);
    this.#editor.inert = this.#isBusy;
    this.dialog.ariaBusy = this.#isBusy ? "true" : null;
    for (const part of this.dialog.querySelectorAll("button:has(+ [type=file])")) part.toggleAttribute("disabled", this.#isBusy);
    putButtons(this.#actions, this.#actionButtons());
    if (!sheet) return;
    const { marks, stage, lesson } = sheet;
    stage.isLocked = this.#isBusy || Boolean(lesson);
    stage.onlyPans = this.pan.ariaPressed === "true";
    stage.paint();
    put(this.#hint, lesson ? ["Taught: ", el("strong", {}, stateText(tally(marks.all))), "."] : hintFor(sheet));
    this.#field.placeholder = this.#classes.length ? "Another class" : "Class name, such as sheep";
    putButtons(this.#chips, this.#classes.map((label) => this.#chip(label)));
    putButtons(this.#tools, [
      marks.selected && button("Remove", () => marks.remove([marks.selected]), { className: "danger" }),
      !marks.selected && marks.unnamed.length > 0 && button("Find unnamed", () => {
        stage.view.reveal(marks.unnamed[0].box);
        marks.select(marks.unnamed[0]);
      }),
      !marks.selected && marks.unnamed.length > 1 && button("Remove unnamed", () => marks.remove(marks.unnamed)),
      button("Step back", () => marks.undo(), { disabled: !marks.isEdited }),
      !marks.selected && button("Clear", () => marks.remove(marks.all), { disabled: !marks.all.length }),
    ]);
    if (hadFocus && !this.dialog.contains(document.activeElement)) this.#canvas.focus(); // so that the keys still work
  }

  #chip(label) {
    const { marks } = this.#sheet;
    const swatch = el("i");
    swatch.style.background = colourOf(label, this.#classes);
    const found = number(marks.all.filter((mark) => mark.label === label).length);
    return button([swatch, name(label), " ", quiet(found)], () => this.#sheet.marks.choose(label),
      { title: label, ariaPressed: `${label === (marks.selected ?? marks).label}` });
  }

  #actionButtons() {
    const disabled = this.#isBusy;
    const next = button("Next frame", () => this.#next(), { className: "primary", disabled });
    if (!this.#sheet) return [next];
    const { marks: { all, unnamed }, lesson } = this.#sheet;
    if (lesson) return [next, button("Undo", () => this.#undoLesson(), { disabled })];
    const canSave = all.length > 0 && all.length <= MOST_THINGS && !unnamed.length;
    return [
      button("Save", () => this.#save(this.#sheet.marks.all), { className: "primary", disabled: disabled || !canSave }),
      button("Nothing is here", () => this.#save([]), { disabled }),
      button("Skip", async () => await this.#mayLeave() && this.#next(), { disabled }),
    ];
  }
}

// A button that looks as it did stays in the document, so that a click that is under way still lands.
function putButtons(place, buttons) {
  const wanted = buttons.filter(Boolean);
  const old = [...place.children];
  if (old.length !== wanted.length) return put(place, wanted);
  wanted.forEach((each, n) => {
    if (each.isEqualNode(old[n])) old[n].onclick = each.onclick;
    else old[n].replaceWith(each);
  });
}

function hintFor({ row, marks: { all, unnamed, selected, label, isEdited } }) {
  if (selected) return "Drag it to move it, or a corner to resize it. Or choose its class.";
  if (!all.length) return "Drag a box around one thing, to give the size.";
  if (all.length > MOST_THINGS) return `A frame may have at most ${MOST_THINGS} marks. Split the region.`;
  if (!label) return "What is it? Type the name of its class.";
  if (unnamed.length) return `Before you save, name or remove the ${count(unnamed.length, "orange mark")}.`;
  if (isEdited) return `${count(all.length, "mark")}. Click each thing that has none, and then save.`;
  return `${row.marked ? "This frame has" : "The node proposes"} ${count(all.length, "mark")}. Click a wrong one to change it, or a missed thing to add it.`;
}
