// The question that adds a rule. What it asks follows the region that is chosen.

import { api } from "../shared/api.js";
import { el, put } from "../shared/view.js";
import { change } from "./outlets.js";

const choice = (text, meaning) => el("option", { value: JSON.stringify(meaning) }, text);
const chosen = (select) => JSON.parse(select.value);
const minutes = (value) => el("input", { type: "number", min: "0", step: "any", required: true, value });

export function addRule({ status, cameras }) {
  const regions = cameras.flatMap((camera) =>
    Object.entries(camera.regions).map(([region, row]) => ({ ...row, camera: camera.name, region })));
  const where = el("select", { onchange: offer, autofocus: true }, regions.map(({ camera, region }, n) => choice(`${camera} / ${region}`, n)));
  const what = el("select");
  const side = el("select", {}, choice("fewer than", "fewer_than"), choice("more than", "more_than"));
  const bound = el("input", { type: "number", min: "0", value: "1" });
  const counting = el("div", { className: "pair" }, el("label", {}, "Counts", side), el("label", {}, "Number", bound));
  const whatTitle = el("span");
  const [lasting, quiet] = [minutes("10"), minutes("5")];
  const to = el("select", {}, choice("Everyone", null), status.recipients.map(({ name }) => choice(name, name)));

  function offer() {
    const { count, counts, classes, lessons } = regions[chosen(where)];
    const own = Object.keys({ ...lessons, ...counts });
    const labels = new Set(classes ?? (count ? own : [...own, ...(status.head?.labels ?? [])]));
    counting.hidden = !count;
    put(whatTitle, count ? "Of" : "Shows");
    put(what,
      [...labels].map((label) => choice(label, { label })),
      count && choice("All things", {}),
      choice(count ? "Things of no known class" : "Something that it was not taught", { unknown: true }));
  }

  offer();
  return change({
    title: "Add a rule",
    body: el("div", { className: "stack" },
      el("label", {}, "When the region", where),
      counting,
      el("label", {}, whatTitle, what),
      el("div", { className: "pair" }, el("label", {}, "For (minutes)", lasting), el("label", {}, "Then quiet", quiet)),
      el("p", { className: "quiet" }, "After it ends, the rule stays quiet for this many minutes, so that a region that flaps sends one message."),
      el("label", {}, "Tell", to)),
    action: "Add",
    submit() {
      const { camera, region, count } = regions[chosen(where)];
      const condition = { ...chosen(what), ...(count && { [chosen(side)]: bound.valueAsNumber }) };
      const times = { seconds: 60 * lasting.valueAsNumber, quiet: 60 * quiet.valueAsNumber };
      return api("messages/rules", { method: "POST", json: { camera, region, ...condition, ...times, to: chosen(to) } });
    },
  });
}
