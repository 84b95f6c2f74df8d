// The marker's canvas: what a mouse, one finger and two fingers do to the marks and to the view.

import { cornersOf, MarkView } from "./mark-view.js";
import { centreOf, distance, least, sidesOf } from "./marks.js";

// In CSS pixels: how far a click may slip, and how near a handle or a tiny mark it must be.
const MOUSE = { slip: 4, reach: 7 };
const FINGER = { slip: 9, reach: 16 };
const SMALLEST_SIDE = 4;
const CORE = 0.7; // of a box. A click nearer to its edge makes a new mark, since things in a crowd overlap.
const WHEEL_PIXELS = 400; // that double the zoom

export class Stage {
  isLocked = false; // the marks can be looked at, and not changed
  onlyPans = false;
  #pointers = new Map(); // the spot of each that is down
  #drag = null;
  #sketch = null; // a mark that is not made yet, and the one that it `replaces`
  #isDue = false;

  // `classes` gives the classes in the order of their colours.
  constructor(canvas, image, marks, classes) {
    this.view = new MarkView(canvas, image, marks.place);
    this.marks = marks;
    this.classes = classes;
    const spotOf = ({ clientX, clientY }) => {
      const { left, top } = canvas.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    canvas.onpointerdown = (event) => {
      canvas.focus(); // so that a class that was just typed counts
      canvas.setPointerCapture(event.pointerId);
      this.#press(event, spotOf(event));
    };
    canvas.onpointermove = (event) => (this.#pointers.has(event.pointerId) ? this.#pull(event, spotOf(event)) : this.#hover(spotOf(event)));
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#release(event);
    canvas.onpointerleave = () => this.#show(null);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / WHEEL_PIXELS), spotOf(event));
    };
  }

  zoom(factor, from, to) {
    this.view.move(factor, from, to);
    this.paint();
  }

  zoomOnSelected(factor) {
    this.zoom(factor);
    if (this.marks.selected) this.view.reveal(this.marks.selected.box);
  }

  // Moves the selected mark by so many pixels, or else the view.
  nudge(step) {
    const { marks, view } = this;
    if (!marks.selected) return this.zoom(1, step.map((pixels) => 40 * pixels), [0, 0]);
    const centre = centreOf(view.onCanvas(marks.selected.box)).map((value, axis) => value + step[axis]);
    marks.change(marks.selected, { box: marks.moved(marks.selected.box, view.inFrame(centre)) });
  }

  paint() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      const [{ all, selected }, sketch] = [this.marks, this.#sketch];
      this.#isDue = false;
      this.view.fit();
      const shown = sketch ? [...all.filter((mark) => mark !== sketch.replaces), sketch] : all;
      this.view.paint(shown, this.classes(), sketch?.replaces ? sketch : selected);
    });
  }

  #show(sketch) {
    this.#sketch = sketch;
    this.paint();
  }

  // The mark at a spot. If the spot is on one of its handles, `anchor` is the opposite corner.
  #find(spot, reach) {
    const { marks: { all, selected }, view } = this;
    const offCentre = (mark) => distance(centreOf(view.onCanvas(mark.box)), spot);
    if (selected) {
      const gaps = cornersOf(view.onCanvas(selected.box)).map((corner) => distance(corner, spot));
      const gap = Math.min(...gaps);
      if (gap <= Math.min(reach, offCentre(selected))) return { mark: selected, anchor: cornersOf(selected.box)[(gaps.indexOf(gap) + 2) % 4] };
    }
    const holdsSpot = (mark) => {
      const box = view.onCanvas(mark.box);
      const share = mark === selected ? 1 : CORE;
      return spot.every((value, axis) => Math.abs(value - centreOf(box)[axis]) <= Math.max(reach / 2, share * sidesOf(box)[axis] / 2));
    };
    return { mark: least(all.filter(holdsSpot), offCentre) };
  }

  // The box that a click there would make, if the spot is on the picture.
  #boxAt(spot) {
    const point = this.view.inFrame(spot);
    const { place } = this.marks;
    return point.every((value, axis) => place[axis] <= value && value <= place[axis + 2]) && this.marks.boxAt(point);
  }

  #hover(spot) {
    const { mark, anchor } = this.#find(spot, MOUSE.reach);
    const box = !this.isLocked && !mark && this.#boxAt(spot);
    this.view.canvas.style.cursor = this.isLocked || this.onlyPans ? "grab" : anchor ? "nwse-resize" : mark ? "move" : "crosshair";
    this.#show(box ? { box, label: this.marks.label, isFaint: true } : null);
  }

  #press({ pointerId, pointerType, button }, spot) {
    const { slip, reach } = pointerType === "touch" ? FINGER : MOUSE;
    this.#pointers.set(pointerId, spot);
    // A second finger ends what the first began.
    this.#drag = this.#pointers.size === 1 && !this.isLocked ? { from: spot, slip, button, ...this.#find(spot, reach) } : null;
    this.#show(null);
  }

  #pull({ pointerId }, spot) {
    const [drag, { marks, view }, before] = [this.#drag, this, [...this.#pointers.values()]];
    this.#pointers.set(pointerId, spot);
    if (drag && !(drag.hasMoved ||= distance(drag.from, spot) > drag.slip)) return;
    if (!drag || drag.button || (this.onlyPans && drag.mark !== marks.selected)) return this.#pan(before, [...this.#pointers.values()]);
    const [from, to] = [view.inFrame(drag.from), view.inFrame(spot)];
    const { mark, anchor } = drag;
    const isSized = !mark || Boolean(anchor);
    const box = isSized
      ? marks.between(anchor ?? from, to)
      : marks.moved(mark.box, centreOf(mark.box).map((value, axis) => value + to[axis] - from[axis]));
    this.#show({ box, label: mark ? mark.label : marks.label, isSized, replaces: mark });
  }

  // `before` and `after` are the pointers' spots. Two of them pinch.
  #pan(before, after) {
    const middle = (spots) => centreOf([...spots[0], ...spots.at(-1)]);
    const spread = (spots) => distance(spots[0], spots.at(-1)) || 1;
    this.zoom(spread(after) / spread(before), middle(before), middle(after));
  }

  #release({ pointerId, type }) {
    const [drag, sketch] = [this.#drag, this.#sketch];
    this.#pointers.delete(pointerId);
    this.#drag = null;
    this.#show(null);
    if (!drag || type === "pointercancel") return;
    if (!drag.hasMoved) this.#click(drag);
    else if (sketch) this.#keep(sketch);
  }

  #click({ from, button, mark }) {
    const { marks } = this;
    if (button) return mark && button === 2 && marks.remove([mark]);
    if (mark) return marks.select(mark === marks.selected ? null : mark);
    const box = this.#boxAt(from);
    if (box) marks.add(box, false);
    else marks.select(null);
  }

  #keep({ box, isSized, replaces }) {
    if (isSized && Math.min(...sidesOf(this.view.onCanvas(box))) < SMALLEST_SIDE) return;
    if (replaces) this.marks.change(replaces, { box, isSized: isSized || replaces.isSized });
    else this.marks.add(box, true);
  }
}
