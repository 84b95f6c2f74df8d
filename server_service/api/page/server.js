import { accuracyCard, shortScore } from "../shared/accuracy.js";
import { api, poll } from "../shared/api.js";
import {
  $, count, draw, el, empty, field, growing, name, notice, number, percent, pill, quiet, savings, size, when,
} from "../shared/view.js";
import * as actions from "./actions.js";
import { attention } from "./attention.js";
import { backboneCard } from "./backbone.js";
import { sites } from "./regions.js";

const NAMES_SHOWN = 3;

let fleet;
const lists = { sites: growing(6, drawAll), nodes: growing(20, drawAll), classes: growing(10, drawAll), heads: growing(5, drawAll), rounds: growing(5, drawAll) };

const refresh = poll(async () => {
  const parts = ["status", "quality", "nodes", "classes", "heads", "rounds", "backbone"];
  fleet = Object.fromEntries(await Promise.all(parts.map(async (part) => [part, await api(part)])));
  drawAll();
}, 3);

function drawAll() {
  const { status, quality, nodes, classes, heads, rounds, backbone } = fleet;
  draw("state", [status.nodes, status.head, status.training.pending, status.held], () => state(status));
  draw("notices", [status.held, status.head, status.training.error, status.warnings], () => notices(status));
  draw("terms", `Profile ${status.profile}.`, (text) => text);
  draw("attention", [nodes, quality.nodes], () => attention(nodes, byName(quality.nodes)));
  draw("regions", [nodes, lists.sites.shown], () => sites(nodes, lists.sites));
  draw("savings", status.bytes, savings);
  draw("quality", quality, () => accuracyCard(quality, quiet("Labelling the random sample in a node’s inbox measures it.")));
  draw("nodes", [nodes, quality.nodes, lists.nodes.shown], nodeTable);
  draw("classes", [classes, quality, field("search").value.trim().toLowerCase(), lists.classes.shown], classTable);
  draw("heads", [heads, lists.heads.shown], headTable);
  draw("rounds", [rounds, lists.rounds.shown], roundTable);
  draw("backbone", backbone, () => backboneCard(backbone, button));
}

const byName = (scores) => new Map(scores.map((score) => [score.name, score]));

const button = (text, subject, act) =>
  el("button", { type: "button", ariaLabel: `${text.replace("…", "")} ${subject}`, onclick: () => act().then(refresh) }, text);

const manage = (subject, entries) =>
  el("button", { type: "button", ariaLabel: `Manage ${subject}`, onclick: () => actions.menu(subject, entries).then(refresh) }, "⋯");

// `cells` gives an entry's cell for each title, and then its button.
function table(noun, titles, entries, cells, whenEmpty) {
  if (!entries.length) return empty(whenEmpty);
  const row = (values) => el("tr", {},
    titles.map((title, column) => {
      const cell = el("td", {}, values[column]);
      cell.dataset.title = title;
      return cell;
    }),
    el("td", { className: "actions" }, el("div", { className: "row" }, values.at(-1))));
  return [
    el("table", {},
      el("thead", {}, el("tr", {}, titles.map((title) => el("th", {}, title)), el("th", { ariaLabel: "Actions" }))),
      el("tbody", {}, entries.slice(0, lists[noun].shown).map(cells).map(row))),
    lists[noun].more(entries.length, noun),
  ];
}

const state = ({ nodes, head, training, held }) => [
  training.pending && !held && pill("warn", "Training"),
  pill(nodes.online < nodes.total ? "warn" : nodes.total ? "good" : "", `${number(nodes.online)} of ${count(nodes.total, "node")} online`),
  pill("", head ? `Model ${head.version}, ${count(head.classes, "class")}` : "No model yet"),
];

const notices = ({ held, head, training, warnings }) => [
  held && notice("warn", `Rolled back to model ${head.version}. New rounds are stored, but not learned.`,
    button("Release", "the rollback", actions.release)),
  training.error && notice("bad", `Training failed and will be retried: ${training.error}`),
  ...warnings.map((text) => notice("warn", text)),
];

function nodeState({ revoked, online, last_seen }) {
  if (revoked) return pill("bad", "Revoked");
  if (online) return pill("good", "Online");
  return last_seen ? pill("bad", "Offline") : pill("", "Invited");
}

function cameraState({ total, online, events, answers, unknown }) {
  if (!total) return quiet("none");
  return [`${number(online)} of ${number(total)} online`, el("br"), quiet(count(events, "event"), answers > 0 && ` · ${percent(unknown / answers)} unknown`)];
}

function nodeTable([nodes, scores]) {
  const scoreOf = byName(scores);
  const cells = (node) => [
    name(node.name), nodeState(node), cameraState(node.cameras), shortScore(scoreOf.get(node.name) ?? {}),
    number(scoreOf.get(node.name)?.waiting ?? 0), number(node.images.accepted), node.head ?? quiet("none"),
    [`${size(node.bytes.sent)} / ${size(node.bytes.received)}`, node.outbox > 0 && [el("br"), quiet(`${number(node.outbox)} to send`)]].flat(),
    manage(node.name, [
      ["Drop all that it sent", () => actions.dropNode(node), true],
      !node.revoked && ["Revoke", () => actions.revoke(node), true],
    ]),
  ];
  return table("nodes", ["Site", "State", "Cameras", "Accuracy", "Inbox", "Taught", "Model", "Link up / down"], nodes, cells,
    "No nodes yet. Invite one, and start it with its token.");
}

function classTable([classes, quality, wanted]) {
  const scoreOf = byName(quality.classes);
  const needs = new Map(quality.needs_labels.map((label, place) => [label, place]));
  const rank = ({ name }) => needs.get(name) ?? needs.size + (scoreOf.get(name)?.accuracy ?? 1);
  const found = classes.filter((each) => each.name.toLowerCase().includes(wanted)).sort((a, b) => rank(a) - rank(b) || a.images - b.images);
  const cells = (each) => {
    const score = scoreOf.get(each.name);
    const rival = quality.confusions.find((pair) => pair.label === each.name);
    return [
      [name(each.name), " ", needs.has(each.name) && pill("warn", "needs labels")],
      number(each.images),
      score?.samples ? [`${Math.round(100 * score.accuracy)}% `, quiet(`of ${number(score.samples)}`)] : quiet("not measured"),
      rival ? name(rival.predicted) : quiet("–"),
      manage(each.name, [
        ["Rename", () => actions.rename(each)],
        classes.length > 1 && ["Merge into another", () => actions.merge(each, classes)],
        ["Delete", () => actions.remove(each), true],
      ]),
    ];
  };
  return table("classes", ["Class", "Pictures", "Right on uploads", "Mistaken for"], found, cells,
    classes.length ? "No class matches." : "No classes yet. Teach one on a node's page, or with fogsieve learn.");
}

const some = (names) => (names.length > NAMES_SHOWN ? count(names.length, "class") : name(names.join(", ")));

function changes({ added, removed, images }, before) {
  const growth = images - (before?.images ?? 0);
  const parts = [
    added.length > 0 && ["Added ", some(added)],
    removed.length > 0 && ["Removed ", some(removed)],
    growth !== 0 && `${count(Math.abs(growth), "picture")} ${growth > 0 ? "more" : "fewer"}`,
  ].filter(Boolean);
  return parts.length ? parts.map((part) => el("div", {}, part)) : "Relabelled or renamed";
}

function headTable([heads]) {
  const cells = (head, place) => [
    [`Model ${head.version} `, head.current && pill("good", "Current"), el("br"), quiet(when(head.created))],
    // The one before the oldest that is kept is gone, unless that is the very first.
    changes(head, heads[place + 1] ?? (head.version > 1 ? head : null)),
    !head.current && manage(`model ${head.version}`, [["Roll back to it", () => actions.rollBack(head), true]]),
  ];
  return table("heads", ["Model", "What changed"], heads, cells, "The first model is trained as soon as a round arrives.");
}

function roundTable([rounds]) {
  const cells = (round) => [
    [`Round ${round.id}`, el("br"), quiet(when(round.received))], name(round.node), some(round.classes), number(round.images),
    manage(`round ${round.id}`, [["Drop it", () => actions.dropRound(round), true]]),
  ];
  return table("rounds", ["Round", "From", "Classes", "Pictures"], rounds, cells, "No rounds yet.");
}

$("search").oninput = () => fleet && drawAll();
$("invite").onclick = () => actions.invite().then(refresh);
