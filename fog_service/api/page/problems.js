// All that is wrong on this node, the gravest first.

import { $, count, draw, el, name, notice, number, pill } from "../shared/view.js";
import { linkTo } from "./route.js";

const HEADLINES = { offline: "Offline", moved: "Moved", frozen: "Frozen", covered: "Covered", silent: "Silent" };
const ADVICE = {
  moved: "The camera has moved too far to follow, so its regions are unknown. Put it back, or redraw them.",
  frozen: "The camera has given the very same picture for ten minutes. Restart it.",
  covered: "The lens shows nothing. Clear it, or teach the regions what this picture means.",
  silent: "The camera has posted nothing for longer than it may.",
};

// In one word, and in a sentence. Both are null for a camera that is well.
export const troubleOf = ({ error, problem }) => (error ? "offline" : problem);
export const adviceOn = ({ error, problem }) => (error ? `Offline, and being tried again: ${error}` : problem && ADVICE[problem]);

/** @returns {{ tone: string, text: string, troubled?: string[] }[]} */
function problemsOf({ status: { link, refused, warnings }, cameras }) {
  return [
    ...Object.entries(HEADLINES).map(([trouble, text]) => {
      const troubled = cameras.filter((camera) => troubleOf(camera) === trouble).map((camera) => camera.name);
      return troubled.length > 0 && { tone: "bad", text, troubled };
    }),
    refused && { tone: "bad", text: `The server refused ${count(refused, "round")}; the node's log says why.` },
    cameras[0]?.overloaded && { tone: "warn", text: "The node is overloaded. It looks less often, and may miss short changes." },
    !link.connected && {
      tone: "warn",
      text: `Not connected to ${link.address}${link.error ? ` (${link.error})` : ""}. Cameras still work, and what you teach waits on this node.`,
    },
    ...warnings.map((text) => ({ tone: "warn", text })),
  ].filter(Boolean);
}

export function showProblems(node) {
  const problems = problemsOf(node);
  draw("notices", problems, () => problems.map(({ tone, text, troubled = [] }) =>
    notice(tone, [text, ...troubled.flatMap((camera, n) => [n ? ", " : ": ", el("a", { href: linkTo("camera", { name: camera }) }, name(camera))])])));
  draw("problems-badge", [problems.length, problems[0]?.tone], ([found, tone]) => found && pill(tone, number(found)));
  $("problems-badge").title = count(problems.length, "problem");
}
