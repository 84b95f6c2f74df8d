// Which sites need attention, and why.

import { count, el, name, number, pill, quiet, when } from "../shared/view.js";

const LOW_ACCURACY = 0.8;
const PROBLEMS = ["moved", "frozen", "covered", "silent"];

// Each reason is [tone, text], the gravest first.
function reasons(node, score) {
  const { offline, overloaded } = node.cameras;
  const isWeak = score?.kind && score.accuracy < LOW_ACCURACY;
  const waiting = score?.waiting > 0 ? ` ${count(score.waiting, "picture")} in its inbox can be labelled.` : "";
  return [
    node.problem && ["bad", `${node.problem[0].toUpperCase()}${node.problem.slice(1)}.`],
    !node.online && (node.last_seen ? ["bad", `Offline since ${when(node.last_seen)}.`] : ["warn", "Invited, but it has never connected."]),
    node.online && offline > 0 && ["bad", `${count(offline, "camera")} offline.`],
    ...PROBLEMS.map((problem) => node.online && node.cameras[problem] > 0 && ["bad", `${count(node.cameras[problem], "camera")} ${problem}.`]),
    node.online && node.outlets.stuck > 0 && ["bad", "Its events or messages are not getting through."],
    node.online && node.outlets.set_aside > 0 && ["warn", `It has set aside ${number(node.outlets.set_aside)} of its events or messages.`],
    node.online && overloaded > 0 && ["warn", "Overloaded: it may miss short changes."],
    !node.online && node.outbox > 0 && ["warn", `It had ${count(node.outbox, "round")} yet to send.`],
    score?.much_is_new && ["warn", `Much of its traffic is new to the model.${waiting}`],
    isWeak && ["warn", `Only ${score.kind === "estimate" ? "about " : ""}${Math.round(100 * score.accuracy)}% right.${waiting}`],
    !node.head && waiting && ["warn", `It has no model yet.${waiting}`],
  ].filter(Boolean);
}

export function attention(nodes, scoreOf) {
  const members = nodes.filter((node) => !node.revoked);
  const isGrave = ({ found }) => found[0][0] === "bad";
  const needy = members
    .map((node) => ({ node, found: reasons(node, scoreOf.get(node.name)) }))
    .filter(({ found }) => found.length)
    .sort((a, b) => Number(isGrave(b)) - Number(isGrave(a)));
  if (!members.length) return [quiet("There are no sites yet. Invite a node below.")];
  if (!needy.length) return [el("p", {}, pill("good", members.length > 1 ? `All ${number(members.length)} sites are well` : "The site is well"))];
  return needy.map(({ node, found }) =>
    el("p", { className: `notice ${found[0][0]}` },
      el("span", {}, el("strong", {}, name(node.name), ":"), " ", found.map(([, text]) => text).join(" "))));
}
