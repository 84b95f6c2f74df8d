import { api, poll } from "../shared/api.js";
import {
  $, bar, bars, count, draw, el, empty, estimate, name, notice, number, percent, pill, quiet, savings,
} from "../shared/view.js";
import { showCameras } from "./cameras.js";
import { PACK, isArchive, onChoice, onDrop, pack } from "./files.js";
import { learn, newRound, verdict } from "./rounds.js";

const THUMBNAILS = 7;

let staged = [];
let teaching = false;
let trials = 0;
let onStatus = () => {};

const refresh = poll(async () => {
  const status = await api("status");
  const quality = status.head ? await api("quality") : {};
  const { head, link, outbox, refused } = status;
  const labels = head?.labels ?? [];
  draw("state", [link.connected, head?.version, outbox], () => [
    link.connected ? pill("good", "Link up") : pill("warn", "Link down"),
    pill("", head ? `Model ${head.version}` : "No model yet"),
    outbox && pill("warn", `${number(outbox)} waiting`),
  ]);
  draw("notices", [link, refused], () => [
    !link.connected && notice("warn",
      `Not connected to ${link.address}${link.error ? ` (${link.error})` : ""}. ` +
      "Predictions still work, and what you teach waits on this node."),
    refused && notice("bad", `The server refused ${count(refused, "parcel")}; the node's log says why.`),
  ]);
  draw("savings", status.bytes, savings);
  draw("known", labels, () => labels.map((value) => el("option", { value })));
  draw("classes", [labels, quality.overall], () => labels.length
    ? [
      el("div", { className: "row" }, labels.map((label) => pill("", name(label)))),
      el("p", {}, quiet("Right on this node's uploads: "), estimate(quality.overall)),
    ]
    : empty("None yet. Teach one here or on any other node."));
  onStatus(status);
  await showCameras(labels, () => refresh());
}, 2);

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
  $("label").placeholder = staged.some(namesItsClass) ? "Leave empty to use the folders' names" : "";
}

const namesItsClass = (chosen) => chosen.path.includes("/") || isArchive(chosen);
const tell = (...parts) => $("outcome").replaceChildren(...parts.flat().filter(Boolean));
const handled = ({ images }) => images.accepted + images.duplicate + images.rejected;

async function upload(chosen, label) {
  const loose = chosen.filter((each) => !isArchive(each));
  const body = new FormData();
  for (const { file } of chosen.filter(isArchive)) body.append("files", file);
  if (loose.length) body.append("files", pack(loose));
  if (label) body.append("label", label);
  const before = handled(await api("status"));
  const show = (done) => tell(el("p", {}, "Reading the pictures…"), bar(0.7 * Math.min(1, done / chosen.length), true));
  show(0);
  onStatus = (status) => show(handled(status) - before);
  try {
    return await api(`images?round=${newRound()}`, { method: "POST", body });
  } catch (error) {
    if (error.reply?.rejected) return error.reply;
    throw error;
  } finally {
    onStatus = () => {};
  }
}

const rejections = (rejected, open) => rejected.length &&
  el("details", { open },
    el("summary", {}, `${count(rejected.length, "file")} rejected`),
    el("ul", { className: "quiet" }, rejected.slice(0, 100).map((file) => el("li", {},
      file.name !== PACK && [name(file.name.replace(`${PACK}/`, "")), ": "], file.reason))));

async function teach() {
  const label = $("label").value.trim();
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
  if (!staged.length) $("label").value = "";
  const round = await learn(sent.round, (text, share) => tell(el("p", {}, text), bar(share, true)));
  await refresh();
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
    .then(({ results }) => answer(results[0]))
    .catch((error) => [notice("bad", error.message)]);
  if (trial === trials) $("answer").replaceChildren(...parts);
}

function answer({ error, label, unknown, top }) {
  if (error) return [notice("bad", error)];
  return [
    el("p", { className: "row" },
      el("span", { className: "figure" }, name(label)),
      unknown && pill("warn", "Unlike any class taught; this is only the nearest")),
    bars(top.map((guess, rank) => [guess.label, guess.confidence, percent(guess.confidence), !rank])),
  ];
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
