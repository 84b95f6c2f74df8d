// The inbox. A decision goes to the node at once, and is learned when the labelling pauses.

import { api } from "../shared/api.js";
import { $, count, draw, el, empty, field, name, notice, number, quiet } from "../shared/view.js";
import { onChoice, onDrop, postFiles, rejections } from "./files.js";
import { cardsOf, decide, guessOf, isOpen } from "./inbox-cards.js";
import { openMarker } from "./marker.js";
import { fill, isSelected, selectable } from "./pictures.js";
import { RegionFrames } from "./region-frames.js";
import { learn, newRound, verdict } from "./rounds.js";
import { go } from "./route.js";

const FIRST_ITEMS = 12; // with no model there are no guesses, so the first lesson is short
const ITEMS = 24;
const STALE_SHARE = 0.05; // the set is chosen again once the number waiting has moved by this much
const SHORTCUTS = 9;
const PAUSE_SECONDS = 2.5;
const SWITCHED_OFF = "This node keeps no pictures, so it has no inbox and cannot show what a class holds. A node that was " +
  "upgraded starts this way. To keep small copies, which never leave it, start it once with --keep-pictures on.";

const grid = $("cards");
const UNDO_STEPS = 200;
const history = []; // each step is a list of [card, its label before]
let node; // its status
let waiting = 0;
let loadedFor = { model: null, waiting: 0 }; // the model and the number waiting when the cards were fetched
let onlySample = false;
let shortcuts = [];
let lesson = null; // what has been sent, and not yet learned
let pause;
let queue = Promise.resolve();

const cards = () => /** @type {import("./inbox-cards.js").Card[]} */ ([...grid.children]);
const tell = (...parts) => $("inbox-status").replaceChildren(...parts.filter(Boolean));
const hint = (...parts) => $("inbox-hint").replaceChildren(...parts.filter(Boolean));

// Requests reach the node in the order of the decisions.
const inTurn = (work) => (queue = queue.then(work).catch((error) => (grid.children.length ? tell : hint)(notice("bad", error.message))));

export async function showInbox({ status }) {
  node = status;
  $("inbox-tools").hidden = !status.keeps_pictures;
  if (!status.keeps_pictures) return draw("inbox-hint", "off", () => notice("warn", SWITCHED_OFF));
  // Cards must not move under a hand that is at work on them.
  const isInUse = cards().some((card) => !isOpen(card) || isSelected(card)) || $("inbox").querySelector("#cards:hover, #cards :focus, #naming :focus");
  const hasNews = loadedFor.model !== node.head?.version || Math.abs(waiting - loadedFor.waiting) > STALE_SHARE * loadedFor.waiting;
  if (hasNews && !lesson && !(isInUse && cards().length)) await load();
}

export function askSample() {
  onlySample = true;
  loadedFor.model = null;
  grid.replaceChildren();
  go("inbox");
}

export async function showWaiting() {
  noteWaiting((await api("inbox?limit=0")).waiting);
}

function noteWaiting(now) {
  waiting = now;
  draw("waiting", waiting, () => waiting > 0 && `${number(waiting)} waiting`);
  draw("inbox-badge", waiting, () => waiting > 0 && el("span", { className: "pill good" }, number(waiting)));
}

async function load() {
  const limit = node.head ? ITEMS : FIRST_ITEMS;
  const model = node.head?.version;
  const [{ waiting: now, items }, cameras] = await Promise.all([api(`inbox?limit=${limit}&sample=${onlySample}`), api("cameras")]);
  if (onlySample && !items.length) {
    onlySample = false;
    await load();
    return $("inbox-hint").prepend(notice("", "No more of the random sample waits. It is drawn from cameras, and from predictions made with --inbox."));
  }
  noteWaiting(now);
  loadedFor = { model, waiting };
  const hadFocus = $("inbox").contains(document.activeElement);
  grid.replaceChildren();
  fill(grid, cardsOf(items));
  const listed = items.flatMap((item) => cameras.find((camera) => camera.name === item.camera)?.regions[item.region]?.classes ?? []);
  const known = [...new Set([...listed, ...(node.head?.labels ?? [])])];
  const likely = known.length > SHORTCUTS ? cards().map(guessOf) : [...shortcuts.filter((label) => known.includes(label)), ...known];
  shortcuts = [...new Set(likely.filter(Boolean))].slice(0, SHORTCUTS);
  hint(advice(items.length));
  showControls();
  if (hadFocus) cards()[0]?.focus();
}

function advice(offered) {
  if (!offered) return empty("Nothing to ask. Pictures come here from cameras, or drop some here, unsorted: you will be asked only about the few that matter.");
  if (onlySample) return notice("", "A random sample. Label every one, the easy ones too, and the accuracy will be a true measure.",
    el("button", { type: "button", onclick: () => ((onlySample = false), next()) }, "Stop"));
  return quiet(node.head
    ? "These would teach it most. Select and correct the wrong guesses, then accept the rest."
    : "Select the pictures that show the same thing, and give it a name.");
}

// What a decision applies to: the selection, or else the card that the keyboard is on.
function targets() {
  const selected = cards().filter(isSelected);
  return selected.length ? selected : cards().filter((card) => card.tabIndex === 0 && card.classList.contains("visited"));
}

const guessed = () => cards().filter((card) => isOpen(card) && guessOf(card));
const takesLabel = (card) => !card.item.count;
const picturesIn = (some) => some.flatMap((card) => card.ids);

function showControls() {
  const chosen = picturesIn(targets().filter(takesLabel)).length;
  const selected = cards().filter((card) => isSelected(card) && guessOf(card));
  const acceptable = picturesIn(selected.length ? selected : guessed()).length;
  $("labeller").hidden = !cards().length && !history.length;
  $("keys").hidden = !cards().length;
  field("new-label").placeholder = chosen ? `Name for ${count(chosen, "picture")}` : "Select pictures to name";
  field("apply").disabled = !chosen;
  field("dismiss").disabled = !targets().length;
  field("undo").disabled = !history.length;
  $("accept").hidden = !acceptable;
  $("accept").textContent = `Accept ${count(acceptable, "guess")}`;
  draw("shortcuts", [shortcuts, chosen > 0], () => shortcuts.map((label, n) =>
    el("button", { type: "button", className: "small", title: label, disabled: !chosen, ariaLabel: `Label as ${label}`, onclick: () => give(targets(), () => label) },
      el("kbd", {}, n + 1), " ", name(label))));
}

function give(chosen, labelOf) {
  const some = chosen.filter((card) => takesLabel(card) || labelOf(card) === null);
  if (!some.length) return;
  const step = some.map((card) => [card, card.label]);
  if (history.push(step) > UNDO_STEPS) history.shift();
  change(some.map((card) => [card, labelOf(card)]), step);
  const later = cards().slice(cards().indexOf(some.at(-1)));
  const open = [...later, ...cards()].find(isOpen);
  (open ?? some.at(-1)).focus({ preventScroll: !open || some.length > 1 });
  if (!open) next();
}

function undo() {
  const step = history.pop()?.toReversed();
  if (!step) return;
  for (const [card] of step) if (!card.isConnected) grid.prepend(card); // from an earlier set
  change(step, []);
  step.at(-1)[0].focus();
}

// `wanted` is a list of [card, label]. `step` is how to take it back, should the node refuse.
function change(wanted, step) {
  const reopened = picturesIn(wanted.filter(([card, label]) => !isOpen(card) && !label).map(([card]) => card));
  const labels = Object.fromEntries(wanted.flatMap(([card, label]) => (label === undefined ? [] : card.ids.map((id) => [id, label]))));
  for (const [card, label] of wanted) decide(card, label);
  shortcuts = [...new Set([...shortcuts, ...Object.values(labels).filter(Boolean)])].slice(0, SHORTCUTS);
  showControls();
  clearTimeout(pause);
  pause = setTimeout(() => inTurn(finishLesson), 1000 * PAUSE_SECONDS);
  inTurn(async () => {
    lesson ??= { round: newRound(), accepted: 0, duplicate: 0, undone: 0 };
    const post = (path, json) => api(`inbox/${path}?round=${lesson.round}`, { method: "POST", json });
    try {
      const undone = reopened.length ? (await post("undo", { ids: reopened })).accepted : 0;
      lesson.undone += undone;
      const { accepted, rejected } = await post("labels", { labels });
      lesson.accepted += accepted;
      const gone = rejected.length + reopened.length - undone;
      tell(gone > 0 && notice("warn", `${count(gone, "picture")} had left the inbox meanwhile.`));
    } catch (error) {
      if (error.reply?.rejected) return tell(notice("warn", "Those pictures had left the inbox meanwhile."));
      for (const [card, label] of step) decide(card, label);
      if (history.at(-1) === step) history.pop();
      showControls();
      throw error;
    }
  });
}

async function finishLesson() {
  const sent = lesson;
  try {
    if (!sent?.accepted && !sent?.undone) return;
    const round = await learn(sent.round, (text) => tell(quiet(text)));
    tell(...(sent.undone && round.state === "learned" ? [notice("good", "The model follows your changes.")] : verdict(sent, round)));
    node = await api("status");
  } finally {
    lesson = null;
  }
}

// The next set is chosen with the model that has learned this one.
function next() {
  clearTimeout(pause);
  inTurn(finishLesson);
  inTurn(load);
}

function add(chosen) {
  if (!chosen.length || !node?.keeps_pictures) return;
  hint(quiet(`Reading ${count(chosen.length, "file")}…`));
  inTurn(async () => {
    const { accepted, duplicate, rejected } = await postFiles("inbox", chosen);
    await load();
    $("inbox-hint").prepend(...[
      notice(accepted ? "good" : "warn", `Added ${count(accepted, "picture")}.${duplicate ? ` ${number(duplicate)} had come before.` : ""}`),
      rejections(rejected, !accepted),
    ].filter(Boolean));
  });
}

// A counting region's frame leaves the inbox once its marks are saved.
async function markThings(card) {
  const { camera, region, id } = card.item;
  if (!await openMarker(new RegionFrames(camera, region), id)) return;
  card.remove();
  fill(grid, []);
  showControls();
  if (!cards().some(isOpen)) next();
}

function accept(some) {
  give(some.filter(guessOf), guessOf);
}

selectable(grid, () => {
  document.activeElement.closest("#cards > .card")?.classList.add("visited");
  showControls();
});
grid.addEventListener("click", ({ target }) => target instanceof Element && target.matches(".mark-things") && markThings(target.closest(".card")));
grid.addEventListener("keydown", (event) => {
  const { key } = event;
  if (event.defaultPrevented || document.activeElement.parentElement !== grid || event.ctrlKey || event.metaKey) return;
  const shortcut = /^[1-9]$/.test(key) && shortcuts[Number(key) - 1];
  if (shortcut) give(targets(), () => shortcut);
  else if (key === "Enter" && !takesLabel(document.activeElement)) markThings(document.activeElement);
  else if (key === "Enter" && targets().some(guessOf)) accept(targets());
  else if (key === "Delete" || key === "Backspace") give(targets(), () => null);
  else if (key === "Enter") $("new-label").focus({ preventScroll: true });
  else return key.length === 1 && $("new-label").focus({ preventScroll: true }); // where the letter then lands
  event.preventDefault();
});
$("inbox").addEventListener("keydown", (event) => {
  if (event.key === "z" && (event.ctrlKey || event.metaKey) && !(event.target instanceof HTMLInputElement && event.target.value)) {
    event.preventDefault();
    undo();
  }
});
$("naming").onsubmit = (event) => {
  event.preventDefault();
  const label = field("new-label").value.trim();
  if (!label) return;
  field("new-label").value = "";
  give(targets(), () => label);
};
$("new-label").addEventListener("keydown", ({ key }) => key === "Escape" && cards().find((card) => card.tabIndex === 0)?.focus());
$("dismiss").onclick = () => give(targets(), () => null);
$("accept").onclick = () => accept(cards().some((card) => isSelected(card) && guessOf(card)) ? targets() : guessed());
$("undo").onclick = undo;
$("next").onclick = next;
onChoice($("choose-unlabelled"), $("unlabelled"), add);
onChoice($("choose-unlabelled-folder"), $("unlabelled-folder"), add);
onDrop($("inbox"), add);
