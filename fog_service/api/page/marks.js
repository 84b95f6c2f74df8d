// The marks on one frame, while they are edited. Points and boxes are fractions of the whole frame.

/**
 * A mark's `label` is null if the node knew no class for it, and undefined if it was made before
 * any class was chosen. `isSized` says that the user drew or resized its box.
 * @typedef {{ box: number[], label?: string | null, isSized?: boolean }} Mark
 */

const UNDO_STEPS = 200;
const MARGIN = 1e-4; // keeps a centre inside the region, however the node rounds it

export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
export const centreOf = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
export const sidesOf = (box) => [box[2] - box[0], box[3] - box[1]];
export const distance = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]);
export const least = (items, measure) => items.toSorted((a, b) => measure(a) - measure(b))[0];

export class Marks {
  /** @type {Mark[]} */
  all;
  /** @type {Mark} */
  selected = null;
  #earlier = []; // what `all` was before each step

  // `place` is the region's box, and `label` the class of new marks. `changed` is told of each change.
  constructor(things, place, label, changed) {
    this.all = things.map(({ box, label }) => ({ box, label }));
    this.place = place;
    this.label = label;
    this.changed = changed;
  }

  get isEdited() {
    return this.#earlier.length > 0;
  }

  get unnamed() {
    return this.all.filter((mark) => !mark.label);
  }

  #step(all, selected = null) {
    if (this.#earlier.push(this.all) > UNDO_STEPS) this.#earlier.shift();
    this.all = all;
    this.select(selected);
  }

  undo() {
    this.all = this.#earlier.pop() ?? this.all;
    this.select(null);
  }

  select(mark) {
    this.selected = mark;
    this.changed();
  }

  add(box, isSized) {
    this.#step([...this.all, { box, label: this.label, isSized }]);
  }

  remove(some) {
    this.#step(this.all.filter((mark) => !some.includes(mark)));
  }

  change(mark, changes) {
    const changed = { ...mark, ...changes };
    this.#step(this.all.with(this.all.indexOf(mark), changed), changed);
  }

  // New marks get this class, and so do the selected one and those that were waiting for a class.
  choose(label) {
    const takesIt = (mark) => mark === this.selected || mark.label === undefined;
    this.label = label;
    if (this.all.some(takesIt)) this.#step(this.all.map((mark) => (takesIt(mark) ? { ...mark, label } : mark)));
    else this.changed();
  }

  // The box that a click would make. Far things are smaller, so the nearest mark gives the size.
  boxAt(point) {
    const alike = this.all.filter((mark) => mark.label === this.label);
    const models = [alike.filter((mark) => mark.isSized), alike, this.all].find((some) => some.length);
    return models && this.moved(least(models, ({ box }) => distance(centreOf(box), point)).box, point);
  }

  // The box with its centre at that point, or as near to it as the region allows.
  moved(box, point) {
    const [[x, y], [width, height]] = [this.inside(point), sidesOf(box)];
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
  }

  // The box with these two corners, cut off at the region's edges.
  between(...corners) {
    const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => this.inside(corner)[axis]));
    return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  }

  inside(point) {
    return point.map((value, axis) => clamp(value, this.place[axis] + MARGIN, this.place[axis + 2] - MARGIN));
  }
}

// How many there are of each class, in the shape that `stateText` takes.
export function tally(marks) {
  const counts = new Map();
  for (const { label } of marks) if (label) counts.set(label, (counts.get(label) ?? 0) + 1);
  return { label: "nothing", unknown: false, counts: counts.size ? Object.fromEntries(counts) : null };
}
