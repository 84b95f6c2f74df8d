// The classes with their pictures; and one class opened, to relabel or remove some of those.

import { api } from "../shared/api.js";
import { $, ask, count, draw, el, empty, field, growing, name, notice, number, pill, quiet } from "../shared/view.js";
import { ownName } from "./files.js";
import { askForClass, fill, isSelected, newCard, picture, selectable } from "./pictures.js";
import { learn, newRound, verdict } from "./rounds.js";

const CLASSES_SHOWN = 12;
const PREVIEWS = 4;
const PICTURES_AT_ONCE = 48;

let classes = [];
let needy = [];
let keepsPictures = true;
const list = growing(CLASSES_SHOWN, drawList);

const picturesOf = (label, limit, before) =>
  api(`pictures?label=${encodeURIComponent(label)}&limit=${limit}${before ? `&before=${before}` : ""}`);

export async function showClasses({ status }) {
  const [taught, quality] = await Promise.all([api("taught"), status.head && api("quality")]);
  [classes, needy, keepsPictures] = [taught, quality?.needs_labels ?? [], status.keeps_pictures];
  drawList();
}

function drawList() {
  const wanted = field("search").value.trim().toLowerCase();
  const found = classes.filter((each) => each.name.toLowerCase().includes(wanted));
  const shown = found.slice(0, list.shown).map((each) => ({ ...each, isNeedy: needy.includes(each.name) }));
  draw("classes", [shown, found.length, classes.length], () => (found.length
    ? [el("div", { className: "tiles" }, shown.map(tile)), list.more(found.length, "classes")]
    : empty(classes.length ? "No class matches." : "None yet. Name some pictures in the inbox, here or on any other node.")));
}

function tile({ name: label, pictures, images, isNeedy }) {
  const previews = el("span", { className: "previews" });
  if (pictures && keepsPictures) {
    picturesOf(label, PREVIEWS).then((page) => previews.append(...page.pictures.map(({ id }) => picture(`pictures/${id}`))), () => {});
  }
  const elsewhere = images - pictures;
  return el("button", { type: "button", className: "tile", ariaLabel: `Open ${label}`, onclick: () => open(label) },
    previews,
    name(label),
    el("span", { className: "row" },
      quiet(count(pictures, "picture"), elsewhere > 0 && ` here, ${number(elsewhere)} elsewhere`),
      isNeedy && pill("warn", "needs more")));
}

function close() {
  $("class").hidden = true;
  $("classes").hidden = false;
}

async function open(label) {
  const grid = el("div", { className: "cards small", role: "listbox", ariaMultiSelectable: "true", ariaLabel: `Pictures of ${label}` });
  const [rest, status] = [el("div", { className: "stack" }), el("div", { className: "stack", role: "status" })];
  const tell = (...parts) => status.replaceChildren(...parts);
  const selected = () => [...grid.children].filter(isSelected);
  const button = (text, act, className = "") =>
    el("button", { type: "button", className, onclick: () => act().catch((error) => tell(notice("bad", error.message))) }, text);

  async function showMore(before) {
    const page = await picturesOf(label, PICTURES_AT_ONCE, before);
    fill(grid, page.pictures.map(({ id, name: file }) =>
      Object.assign(newCard(el("div", { className: "pictures" }, picture(`pictures/${id}`, ownName(file ?? "")))), { id, title: ownName(file ?? "") })));
    rest.replaceChildren(...[
      page.next && button("Show more", () => showMore(page.next), "more"),
      !grid.children.length && empty(keepsPictures
        ? "This node has no copies of it. Pictures stay where they were taught; uploading one again supplies its copy."
        : "This node keeps no pictures."),
    ].filter(Boolean));
  }

  async function relabel(other) {
    const cards = selected();
    const labels = Object.fromEntries(cards.map((card) => [card.id, other]));
    const sent = await api(`pictures/labels?round=${newRound()}`, { method: "POST", json: { labels } });
    if (sent.accepted) for (const card of cards) card.remove();
    fill(grid, []);
    showButtons();
    const round = await learn(sent.round, (text) => tell(quiet(text)));
    const done = `${other ? "Moved" : "Removed"} ${count(sent.accepted, "picture")}.`;
    tell(...(round.state === "learned" ? [notice("good", done)] : verdict(sent, round)));
  }

  const move = button("That’s wrong…", async () => {
    const other = await askForClass(`Move ${count(selected().length, "picture")} to which class?`, "Move");
    if (other) await relabel(other);
  });
  const remove = button("Remove", async () => {
    const text = "The model unlearns them, and their copies are deleted.";
    if (await ask({ title: `Remove ${count(selected().length, "picture")}?`, text, action: "Remove", danger: true, submit() {} })) await relabel(null);
  }, "danger");
  const chosen = quiet();
  function showButtons() {
    move.disabled = remove.disabled = !selected().length;
    chosen.textContent = selected().length ? `${number(selected().length)} selected` : "Select any that do not belong.";
  }

  selectable(grid, showButtons);
  showButtons();
  const back = button("← All classes", async () => close());
  $("class").replaceChildren(
    el("div", { className: "row" }, back, el("h3", {}, name(label))), grid, rest,
    el("div", { className: "stack tray" }, el("div", { className: "row" }, move, remove, chosen), status));
  $("class").hidden = false;
  $("classes").hidden = true;
  back.focus();
  await showMore().catch((error) => tell(notice("bad", error.message)));
}

$("search").oninput = () => {
  close();
  drawList();
};
