// Having what was uploaded learned, and saying how that went.

import { api } from "../shared/api.js";
import { bar, count, el, name, notice, number } from "../shared/view.js";
import { ownName } from "./files.js";

const LINK_GRACE_POLLS = 2;
const UNANSWERED_SHOWN = 5;

// An id for a round of the page's own, so that nobody else's uploads are closed or waited for.
export const newRound = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

// `progress` is told each step, and how far along it is.
export async function learn(round, progress) {
  progress("Sending a summary to the server…", 0.75);
  await api(`rounds?round=${round}`, { method: "POST" });
  for (let down = 0; ; ) {
    const reply = await api(`rounds/${round}?wait=2`);
    if (reply.state !== "queued") return reply;
    const { link, outbox } = await api("status");
    down = link.connected ? 0 : down + 1;
    if (down >= LINK_GRACE_POLLS || (link.connected && reply.reason)) return reply;
    if (!outbox) progress("The server is training a new model…", 0.9);
  }
}

export const verdict = (sent, round) =>
  [outcome(sent, round), ...round.warnings.map((text) => notice("warn", text)), unanswered(round)].filter(Boolean);

const unanswered = ({ unanswered: listed, unanswered_count: total }) => total > 0 &&
  el("details", {},
    el("summary", {}, `${count(total, "picture")} not yet answered as taught`),
    el("ul", { className: "quiet" }, listed.slice(0, UNANSWERED_SHOWN).map((picture) =>
      el("li", {}, name(ownName(picture.name ?? "A picture")), " (", name(picture.label), "): ", picture.reason))));

// Has what was sent learned, and keeps `tell` told of how that goes.
export async function learnAndTell(sent, tell) {
  tell(...verdict(sent, await learn(sent.round, (text, share) => tell(el("p", {}, text), bar(share, true)))));
}

function outcome({ accepted, duplicate }, { state, reason, head, created }) {
  if (state === "refused") return notice("bad", `The server refused the round: ${reason}`);
  if (state === "held") return notice("warn", `Stored, but held: ${reason}`);
  if (state === "queued") return notice("warn", `Queued, and safe on this node: ${reason ?? "the link is down"}.`);
  return notice("good", [
    `Learned from ${count(accepted, "picture")} in model ${head}.`,
    duplicate && ` ${number(duplicate)} had been taught before.`,
    created.length && ` New: ${created.join(", ")}`,
  ].filter(Boolean).join(""));
}
