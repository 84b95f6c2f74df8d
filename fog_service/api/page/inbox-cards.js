// The inbox's cards. Each holds one picture, or a few that look alike and get one label together.

import { el, name, quiet, when } from "../shared/view.js";
import { ownName } from "./files.js";
import { fill, newCard, picture } from "./pictures.js";

const MOST_IN_A_CARD = 10; // one large and nine small: nothing is labelled unseen

/**
 * `ids` are those of its pictures. Its `label` is undefined until decided, and null if dismissed.
 * @typedef {HTMLElement & { item: any, ids: string[], label?: string | null }} Card
 */

/** @returns {Card[]} */
export function cardsOf(items) {
  const groups = new Map();
  for (const item of items) {
    if (item.count) groups.set(item, [{ ...item, alike: [] }]); // each frame has marks of its own
    else groups.set(item.group, [...(groups.get(item.group) ?? []), item]);
  }
  const cards = [...groups.values()].map((members) => {
    const alike = members.flatMap((item) => item.alike.map((id) => ({ ...item, id, name: "a look-alike", camera: null, confidence: null, time: null })));
    return cardOf([...members, ...alike].slice(0, MOST_IN_A_CARD));
  });
  return cards.sort((a, b) => Number(b.ids.length > 1) - Number(a.ids.length > 1)); // the wide ones first, so that rows fill
}

function cardOf(members) {
  const [item, ...others] = members;
  const [large, ...small] = members.map(({ id }) => picture(`inbox/${id}/picture`));
  const source = item.camera ? `${item.camera} · ${item.region}` : ownName(item.name).split("/").at(-1);
  const split = () => {
    const singles = members.map((member) => cardOf([member]));
    const grid = card.parentElement;
    card.replaceWith(...singles);
    fill(grid, []);
    singles[0].focus();
  };
  const card = newCard(
    el("div", { className: "pictures" }, large, others.length > 0 && el("div", { className: others.length > 4 ? "nine" : others.length > 1 ? "four" : "" }, small)),
    el("div", { className: "verdict" }),
    item.count && el("button", { type: "button", className: "small mark-things" }, "Mark things"),
    el("div", { className: "source" },
      others.length
        ? [quiet(`${members.length} alike · `, name(source)), el("button", { type: "button", onclick: split }, "Split")]
        : quiet(item.sampled && "Random check · ", name(source))),
    item.camera && item.time && el("div", { className: "source" }, quiet(when(item.time, { second: "2-digit" }))));
  card.title = ownName(item.name);
  card.classList.toggle("group", others.length > 0);
  return decide(Object.assign(card, { item, ids: members.map(({ id }) => id) }), undefined);
}

// An unknown picture's nearest class is no guess to accept.
export const guessOf = ({ item }) => (item.unknown || item.count ? null : item.guess);
export const isOpen = (card) => card.label === undefined;

export function decide(card, label) {
  const { confidence, unknown } = card.item;
  const guess = guessOf(card);
  card.label = label;
  card.ariaSelected = "false";
  card.dataset.state = label ? "labelled" : label === null ? "dismissed" : unknown ? "unknown" : "open";
  card.querySelector(".verdict").replaceChildren(...(
    label ? ["✓", name(label)]
      : label === null ? ["Dismissed"]
        : guess ? [name(`${guess}?`), confidence ? quiet(`${Math.round(100 * confidence)}%`) : ""]
          : [card.item.count ? "How many?" : unknown ? "Something new?" : "What is this?"]));
  return card;
}
