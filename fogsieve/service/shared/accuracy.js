// The headline accuracy, which never claims more than is known.

import { count, el, empty, name, notice, number, pill, quiet } from "./view.js";

const NEEDS_SHOWN = 8;

const whole = (share) => `${Math.round(100 * share)}%`;

export function shortScore({ kind, accuracy, interval, much_is_new }) {
  if (!kind) return quiet(much_is_new ? "no figure: much is new" : "no traffic");
  return el("span", {}, kind === "estimate" && "about ", whole(accuracy), " ",
    quiet(interval ? `(${interval.map(whole).join(" to ")})` : "estimate"));
}

// `audit` is what offers to measure the accuracy: a button, or a sentence.
export function accuracyCard({ overall, levelled_off, needs_labels }, audit) {
  const rest = needs_labels.length - NEEDS_SHOWN;
  return [
    ...headline(overall),
    overall.much_is_new && notice("", "Much of the traffic is new to the model. Label what it calls unknown in the inbox."),
    (overall.kind || overall.much_is_new) && !overall.enough && audit,
    levelled_off && notice("", "More labels of the same kind have stopped helping."),
    needs_labels.length > 0 && el("div", { className: "row" },
      quiet("More labels needed for"),
      needs_labels.slice(0, NEEDS_SHOWN).map((label) => pill("warn", name(label))),
      rest > 0 && quiet(`and ${number(rest)} more`)),
  ];
}

function headline({ kind, accuracy, interval, samples, much_is_new }) {
  if (!kind && much_is_new) return [empty("No figure. The model’s confidence says nothing about classes that it was never taught.")];
  if (!kind) return [empty("No figure yet. One appears when a camera or a prediction brings pictures to classify.")];
  const pictures = count(samples, "picture");
  return [
    el("p", { className: "score" },
      el("span", { className: "figure" }, kind === "estimate" && "About ", whole(accuracy)),
      interval ? `right; likely ${interval.map(whole).join(" to ")}` : "right, as an estimate"),
    quiet(interval
      ? `Measured on ${pictures} drawn at random and answered before they were labelled. Such a range holds the truth nine times in ten.`
      : `From the model’s own confidence on the last ${pictures} that it classified. A model with few pictures can be far too sure.`),
  ];
}
