// Teaching pictures that are sorted already, and trying the model on one.

import { api } from "../shared/api.js";
import { $, bar, bars, count, el, field, name, notice, percent, pill, quiet } from "../shared/view.js";
import { isArchive, onChoice, onDrop, postFiles, rejections } from "./files.js";
import { askForClass } from "./pictures.js";
import { learn, learnAndTell, newRound, verdict } from "./rounds.js";

const THUMBNAILS = 7;

let staged = [];
let teaching = false;
let trials = 0;
/** @type {(status: object) => void} */
let onStatus = () => {};

export const showTeaching = ({ status }) => onStatus(status);

function preview({ path, file }) {
  const src = URL.createObjectURL(file);
  const image = el("img", { src, alt: path });
  image.onload = () => URL.revokeObjectURL(src);
  image.onerror = () => image.remove(); // the node reads more formats than a browser does
  return image;
}

function thumbnails(chosen) {
  const pictures = chosen.filter(({ file }) => file.type.startsWith("image/"));
  return el("div", { className: "row thumbnails" }, pictures.slice(0, THUMBNAILS).map(preview));
}

function stage(chosen) {
  staged = chosen;
  $("staged").replaceChildren(...(staged.length
    ? [thumbnails(staged), el("p", {}, `${count(staged.length, "file")} ready`)]
    : [el("p", { className: "quiet" }, "Drop pictures, folders or a zip here. Ten pictures are a good start.")]));
  $("clear").hidden = !staged.length;
  field("label").placeholder = staged.some(namesItsClass) ? "Leave empty to use the folders' names" : "";
}

const namesItsClass = (chosen) => chosen.path.includes("/") || isArchive(chosen);
const tell = (...parts) => $("outcome").replaceChildren(...parts.flat().filter(Boolean));
const handled = ({ images }) => images.accepted + images.duplicate + images.rejected;

async function upload(chosen, label) {
  const before = handled(await api("status"));
  const show = (done) => tell(el("p", {}, "Reading the pictures…"), bar(0.7 * Math.min(1, done / chosen.length), true));
  show(0);
  onStatus = (status) => show(handled(status) - before);
  return postFiles(`images?round=${newRound()}`, chosen, label).finally(() => (onStatus = () => {}));
}

async function teach() {
  const label = field("label").value.trim();
  if (!staged.length) return tell(notice("warn", "Choose some pictures first."));
  if (!label && !staged.some(namesItsClass)) {
    $("label").focus();
    return tell(notice("warn", "Name the class that these pictures show."));
  }
  const chosen = staged;
  const sent = await upload(chosen, label);
  if (!sent.accepted && !sent.duplicate) {
    return tell(notice("bad", "No picture could be used."), rejections(sent.rejected, true));
  }
  stage(staged.slice(chosen.length)); // more may have been dropped meanwhile
  if (!staged.length) field("label").value = "";
  const round = await learn(sent.round, (text, share) => tell(el("p", {}, text), bar(share, true)));
  tell(verdict(sent, round), thumbnails(chosen), rejections(sent.rejected, false));
}

async function predict([chosen]) {
  if (!chosen) return;
  const trial = ++trials;
  $("tried").replaceChildren(preview(chosen), quiet(name(chosen.path)));
  $("answer").replaceChildren(quiet("Looking…"));
  const body = new FormData();
  body.append("files", chosen.file);
  const parts = await api("predict?top=3", { method: "POST", body })
    .then(({ results }) => answer(results[0], chosen))
    .catch((error) => [notice("bad", error.message)]);
  if (trial === trials) $("answer").replaceChildren(...parts);
}

function answer({ error, label, unknown, top }, chosen) {
  if (error) return [notice("bad", error)];
  return [
    el("p", { className: "row" },
      el("span", { className: "figure" }, name(label)),
      unknown && pill("warn", "Unlike any class taught; this is only the nearest"),
      el("button", { type: "button", className: "small", onclick: () => correct(chosen) }, "That’s wrong")),
    bars(top.map((guess, rank) => [guess.label, guess.confidence, percent(guess.confidence), !rank])),
  ];
}

async function correct({ path, file }) {
  const label = await askForClass(`What does “${path}” show?`, "Teach");
  if (!label) return;
  const tell = (...parts) => $("answer").replaceChildren(...parts);
  await postFiles(`images?round=${newRound()}`, [{ path: file.name, file }], label)
    .then((sent) => learnAndTell(sent, tell))
    .catch((error) => tell(notice("bad", error.message)));
}

function add(chosen) {
  stage([...staged, ...chosen]);
  $("label").focus();
}

onChoice($("choose-pictures"), $("pictures"), add);
onChoice($("choose-folder"), $("folder"), add);
onDrop($("teach"), add);
onChoice($("choose-trial"), $("trial"), predict);
onDrop($("try"), predict);
$("clear").onclick = () => {
  stage([]);
  $("choose-pictures").focus();
};
$("lesson").onsubmit = async (event) => {
  event.preventDefault();
  if (teaching) return;
  teaching = true;
  await teach().catch((error) => tell(notice("bad", error.message)));
  teaching = false;
};
stage([]);
