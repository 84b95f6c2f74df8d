// A region's picture on a canvas: zooming it, and painting marks on it. A spot is in CSS pixels.

import { centreOf, clamp, sidesOf } from "./marks.js";

const COLOURS = ["#2ff3e0", "#ffe84d", "#ff7ad9", "#8ab8ff", "#b6ff5c", "#ffffff", "#c9a0ff", "#ffb8a1"];
const UNNAMED = "#ff6a00";
const MOST_ZOOM = 24;
const MOST_CAPTIONS = 40; // more would hide the picture, so the colours alone tell the classes
const CAPTIONED_WIDTH = 44;

export const colourOf = (label, classes) => (label ? COLOURS[classes.indexOf(label) % COLOURS.length] : UNNAMED);
export const cornersOf = ([left, top, right, bottom]) => [[left, top], [right, top], [right, bottom], [left, bottom]];

export class MarkView {
  zoom = 1;
  #middle = [0.5, 0.5]; // the part of the picture that is in the middle of the canvas

  // `place` is the box of the whole frame that `image` shows.
  constructor(canvas, image, place) {
    this.canvas = canvas;
    this.image = image;
    this.place = place;
    this.fit();
  }

  // Call it whenever the canvas has changed its size.
  fit() {
    const { canvas, image } = this;
    const room = [canvas.clientWidth || 1, canvas.clientHeight || 1];
    const scale = this.zoom * Math.min(room[0] / image.width, room[1] / image.height);
    this.size = [scale * image.width, scale * image.height];
    this.#middle = this.#middle.map((middle, axis) => {
      const half = Math.min(0.5, room[axis] / this.size[axis] / 2);
      return clamp(middle, half, 1 - half);
    });
    this.corner = room.map((length, axis) => length / 2 - this.#middle[axis] * this.size[axis]);
  }

  // Zooms by `factor`, and brings what was at the spot `from` to the spot `to`.
  move(factor, from = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2], to = from) {
    const shareAt = (spot, axis) => (spot[axis] - this.corner[axis]) / this.size[axis];
    const held = [shareAt(from, 0), shareAt(from, 1)];
    this.zoom = clamp(factor * this.zoom, 1, MOST_ZOOM);
    this.fit();
    this.#middle = this.#middle.map((middle, axis) => middle + held[axis] - shareAt(to, axis));
    this.fit();
  }

  reveal(box) {
    this.move(1, centreOf(this.onCanvas(box)), [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]);
  }

  onCanvas(box) {
    const sides = sidesOf(this.place);
    return box.map((edge, n) => this.corner[n % 2] + this.size[n % 2] * (edge - this.place[n % 2]) / sides[n % 2]);
  }

  inFrame(spot) {
    const sides = sidesOf(this.place);
    return spot.map((value, axis) => this.place[axis] + sides[axis] * (value - this.corner[axis]) / this.size[axis]);
  }

  // A mark that `isFaint` is one that a click would make.
  paint(marks, classes, selected = null) {
    const { canvas } = this;
    canvas.width = devicePixelRatio * canvas.clientWidth;
    canvas.height = devicePixelRatio * canvas.clientHeight;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(this.image, this.corner[0], this.corner[1], this.size[0], this.size[1]);
    pen.font = "600 11px system-ui, sans-serif";
    for (const mark of marks) {
      const [box, colour] = [this.onCanvas(mark.box), colourOf(mark.label, classes)];
      const isRoomy = marks.length <= MOST_CAPTIONS && sidesOf(box)[0] >= CAPTIONED_WIDTH;
      pen.globalAlpha = mark.isFaint ? 0.5 : 1;
      outline(pen, box, colour, Boolean(mark.label));
      if (!mark.isFaint && (isRoomy || mark === selected || mark.label === null)) caption(pen, box, colour, mark.label ?? "?");
    }
    pen.globalAlpha = 1;
    if (selected) for (const corner of cornersOf(this.onCanvas(selected.box))) handle(pen, corner);
  }
}

function outline(pen, box, colour, isSolid) {
  const width = Math.min(...sidesOf(box)) < 14 ? 1 : 2;
  const stroke = (strokeStyle, lineWidth, dashes) => {
    Object.assign(pen, { strokeStyle, lineWidth }).setLineDash(dashes);
    pen.strokeRect(box[0], box[1], ...sidesOf(box));
  };
  stroke("#0009", 2 * width, []);
  stroke(colour, width, isSolid ? [] : [5, 3]);
}

function caption(pen, [left, top], colour, label) {
  const text = [...label].length > 16 ? `${[...label].slice(0, 15).join("")}…` : label;
  pen.fillStyle = colour;
  pen.fillRect(left - 1, top - 15, pen.measureText(text).width + 8, 15);
  pen.fillStyle = "#06211e";
  pen.fillText(text, left + 3, top - 4);
}

function handle(pen, corner) {
  const [x, y] = corner;
  Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 1 }).setLineDash([]);
  pen.fillRect(x - 4, y - 4, 8, 8);
  pen.strokeRect(x - 4, y - 4, 8, 8);
}
