// What several views share: pictures from the node, choosing some, and naming a class.

import { request } from "../shared/api.js";
import { ask, el } from "../shared/view.js";

// Fetched by script, since an <img> cannot send the key.
export function picture(path, alt = "") {
  const image = el("img", { draggable: false });
  image.onload = () => URL.revokeObjectURL(image.src);
  request(path)
    .then((reply) => reply.blob())
    .then((blob) => Object.assign(image, { src: URL.createObjectURL(blob), alt }), () => image.dispatchEvent(new Event("error")));
  return image;
}

export const isSelected = (card) => card.ariaSelected === "true";

// The card above or below, as the grid is laid out now.
function cardTowards(cards, from, sign) {
  const gap = (card) => [sign * (card.offsetTop - from.offsetTop), Math.abs(card.offsetLeft - from.offsetLeft)];
  const beyond = cards.filter((card) => gap(card)[0] > 0);
  return beyond.sort((a, b) => gap(a)[0] - gap(b)[0] || gap(a)[1] - gap(b)[1])[0];
}

// Makes a grid's cards selectable by pointer and by keyboard. `changed` is told of each change.
export function selectable(grid, changed) {
  let anchor = null;
  const cards = () => [...grid.children];
  const select = (some, wanted) => {
    for (const card of some) card.ariaSelected = `${wanted}`;
    changed();
  };
  const toggle = (card, isRange) => {
    const [first, last] = [anchor, card].map((end) => cards().indexOf(end)).sort((a, b) => a - b);
    if (isRange && first >= 0) select(cards().slice(first, last + 1), true);
    else select([card], !isSelected(card));
    anchor = card;
  };
  grid.addEventListener("focusin", ({ target }) => {
    for (const card of cards()) card.tabIndex = card.contains(target) ? 0 : -1;
    changed();
  });
  grid.addEventListener("click", ({ target, shiftKey }) => {
    if (!target.closest("button") && target.closest(".card")) toggle(target.closest(".card"), shiftKey);
  });
  grid.addEventListener("keydown", (event) => {
    const { key, target: card } = event;
    if (card.parentElement !== grid) return;
    const next = {
      ArrowLeft: () => card.previousElementSibling,
      ArrowRight: () => card.nextElementSibling,
      ArrowUp: () => cardTowards(cards(), card, -1),
      ArrowDown: () => cardTowards(cards(), card, 1),
    }[key]?.();
    if (next && event.shiftKey) select([card, next], true);
    if (key.startsWith("Arrow")) next?.focus();
    else if (key === " ") toggle(card, event.shiftKey);
    else if (key === "Escape") select(cards(), false);
    else if (key === "a" && (event.ctrlKey || event.metaKey)) select(cards(), true);
    else return;
    event.preventDefault();
  });
}

export const newCard = (...parts) => el("div", { className: "card", role: "option", ariaSelected: "false", tabIndex: -1 }, ...parts);

// Tab then leads to one card, and the arrow keys to the others.
export function fill(grid, cards) {
  grid.append(...cards);
  if (grid.children.length && !grid.querySelector(".card[tabindex='0']")) grid.firstElementChild.tabIndex = 0;
}

export function classField() {
  const field = el("input", { required: true, maxLength: 128, autocomplete: "off", dir: "auto" });
  field.setAttribute("list", "known");
  return field;
}

// Gives the class's name, if one was typed.
export async function askForClass(title, action) {
  let label;
  await ask({ title, fields: [["Class name", classField()]], action, submit: (typed) => (label = typed) });
  return label;
}
