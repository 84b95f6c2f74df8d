import { api, poll } from "../shared/api.js";
import {
  $, bars, count, draw, el, empty, estimate, figure, name, notice, number, percent, pill, quiet, savings, size, when,
} from "../shared/view.js";
import * as actions from "./actions.js";

const CLASSES_SHOWN = 200;
const CONFUSIONS_SHOWN = 5;

let fleet;

const refresh = poll(async () => {
  const parts = ["status", "quality", "nodes", "classes", "heads", "rounds"];
  fleet = Object.fromEntries(await Promise.all(parts.map(async (part) => [part, await api(part)])));
  const { status, quality, nodes, heads, rounds } = fleet;
  draw("state", [status.nodes, status.head, status.training.pending, status.held], () => state(status));
  draw("notices", [status.held, status.head, status.training.error, status.warnings], () => notices(status));
  draw("terms", `Profile ${status.profile}, on ${status.backbone}.`, (text) => text);
  draw("savings", status.bytes, savings);
  draw("quality", quality, qualityCard);
  draw("nodes", [nodes, quality.nodes], nodeTable);
  draw("heads", heads, headTable);
  draw("rounds", rounds, roundTable);
  drawClasses();
}, 3);

const button = (text, subject, act, className = "") =>
  el("button", { type: "button", className, ariaLabel: `${text} ${subject}`, onclick: () => act().then(refresh) }, text);

// Each row holds a cell for each title, and then a list of buttons.
function table(titles, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  return el("table", {},
    el("thead", {}, el("tr", {}, titles.map((title) => el("th", {}, title)), el("th", { ariaLabel: "Actions" }))),
    el("tbody", {}, rows.map((row) => el("tr", {},
      titles.map((title, column) => {
        const cell = el("td", {}, row[column]);
        cell.dataset.title = title;
        return cell;
      }),
      el("td", { className: "actions" }, el("div", { className: "row" }, row.at(-1)))))));
}

const state = ({ nodes, head, training, held }) => [
  training.pending && !held && pill("warn", "Training"),
  pill(nodes.online < nodes.total ? "warn" : nodes.total ? "good" : "", `${number(nodes.online)} of ${count(nodes.total, "node")} online`),
  pill("", head ? `Head ${head.version}, ${count(head.classes, "class")}` : "No head yet"),
];

const notices = ({ held, head, training, warnings }) => [
  held && notice("warn", `Rolled back to head ${head.version}. New rounds are stored, but not learned.`,
    button("Release", "the rollback", actions.release)),
  training.error && notice("bad", `Training failed and will be retried: ${training.error}`),
  ...warnings.map((text) => notice("warn", text)),
];

function qualityCard({ overall, confusions }) {
  if (!overall.samples) return empty("Nodes measure accuracy as they are taught. Nothing is measured yet.");
  const worst = confusions.slice(0, CONFUSIONS_SHOWN);
  return [
    figure(percent(overall.accuracy), `right, on ${count(overall.samples, "picture")} that the head was not trained on`),
    !overall.enough && notice("warn", "Too few samples to rely on."),
    overall.optimistic && quiet("Optimistic: some come from the same round as their class's training pictures."),
    el("h3", {}, "Most confused"),
    worst.length
      ? bars(worst.map((pair) => [`${pair.label} → ${pair.predicted}`, pair.count / worst[0].count, number(pair.count)]))
      : quiet("No mistakes seen so far."),
  ];
}

function nodeState({ revoked, online, last_seen }) {
  if (revoked) return pill("bad", "Revoked");
  if (online) return pill("good", "Online");
  return last_seen ? [pill("warn", "Offline"), " ", quiet(when(last_seen))] : pill("", "Invited");
}

function cameraState({ total, online, offline, overloaded, events, answers, unknown }) {
  if (!total) return "none";
  return [
    pill(offline ? "bad" : "good", `${number(online)} of ${number(total)} online`),
    overloaded > 0 && pill("warn", "Overloaded"),
    el("br"),
    quiet(count(events, "event"), answers > 0 && ` · ${percent(unknown / answers)} unknown`),
  ];
}

const byName = (scores) => new Map(scores.map((score) => [score.name, score]));

function nodeTable([nodes, scores]) {
  const scoreOf = byName(scores);
  return table(["Node", "State", "Cameras", "Head", "Waiting", "Images", "Link up / down", "Accuracy"],
    nodes.map((node) => [
      name(node.name), nodeState(node), cameraState(node.cameras), node.head ?? "none", number(node.outbox), number(node.images.accepted),
      `${size(node.bytes.sent)} / ${size(node.bytes.received)}`, estimate(scoreOf.get(node.name)),
      [
        button("Drop data", `of ${node.name}`, () => actions.dropNode(node), "danger"),
        !node.revoked && button("Revoke", node.name, () => actions.revoke(node), "danger"),
      ],
    ]),
    "No nodes yet. Invite one, and start it with its token.");
}

function drawClasses() {
  const wanted = $("search").value.trim().toLowerCase();
  draw("classes", [fleet.classes, fleet.quality.classes, wanted], ([classes, scores]) => {
    const scoreOf = byName(scores);
    const found = classes.filter((each) => each.name.toLowerCase().includes(wanted));
    const rows = found.slice(0, CLASSES_SHOWN).map((each) => [
      name(each.name), number(each.images), number(each.vectors), estimate(scoreOf.get(each.name)),
      [
        button("Rename", each.name, () => actions.rename(each)),
        classes.length > 1 && button("Merge", each.name, () => actions.merge(each, classes)),
        button("Delete", each.name, () => actions.remove(each), "danger"),
      ],
    ]);
    return [
      table(["Class", "Images", "Vectors", "Accuracy"], rows,
        classes.length ? "No class matches." : "No classes yet. Teach one on a node's page, or with fogsieve learn."),
      found.length > rows.length && empty(`${number(found.length - rows.length)} more; search to find them.`),
    ];
  });
}

const headTable = (heads) =>
  table(["Head", "Trained", "Classes", "Images"],
    heads.map((head) => [
      `Head ${head.version}`, when(head.created), number(head.classes), number(head.images),
      head.current ? pill("good", "Current") : button("Roll back", `to head ${head.version}`, () => actions.rollBack(head)),
    ]),
    "The first head is trained as soon as a round arrives.");

const roundTable = (rounds) =>
  table(["Round", "From", "Classes", "Images"],
    rounds.map((round) => [
      `Round ${round.id}`, [name(round.node), el("br"), quiet(when(round.received))],
      round.classes.length > 3 ? count(round.classes.length, "class") : name(round.classes.join(", ")),
      number(round.images), button("Drop", `round ${round.id}`, () => actions.dropRound(round), "danger"),
    ]),
    "No rounds yet.");

$("search").oninput = () => fleet && drawClasses();
$("invite").onclick = () => actions.invite().then(refresh);
