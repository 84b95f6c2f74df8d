// The fleet's backbone, and moving to another.

import { api } from "../shared/api.js";
import { ask, bars, count, el, name, notice, number, quiet, size } from "../shared/view.js";
import { destroy } from "./actions.js";

const LACKING_SHOWN = 5;

export function backboneCard({ backbone, moving_to, kept, sites, obstacle }, button) {
  const problems = sites.filter((site) => site.error).map((site) => notice("bad", `${site.name}: ${site.error}`));
  if (obstacle) problems.push(notice("warn", obstacle));
  if (!moving_to) {
    return [
      el("p", {}, "Every node turns its pictures into features with ", el("strong", {}, name(backbone)), "."),
      ...problems,
      el("div", { className: "row" },
        button("Change…", "the backbone", change),
        kept.length > 0 && button("Remove old vectors…", "of earlier backbones", () => removeKept(kept))),
    ];
  }
  return [
    el("p", {}, "Moving from ", name(backbone), " to ", el("strong", {}, name(moving_to)), ". The present model answers until the new one is ready."),
    bars(sites.map((site) => [site.name, site.pictures ? site.done / site.pictures : 1, progress(site), true])),
    ...problems,
    el("div", {}, button("Cancel…", "the move", () => destroy("Cancel the move?", `The fleet stays with ${backbone}.`, "Cancel the move", "backbone/move", "DELETE"))),
  ];
}

function progress({ online, waited_for, downloaded, done, pictures }) {
  if (!online) return waited_for ? "offline; waited for" : "offline";
  return downloaded === null ? `${number(done)} of ${number(pictures)}` : `${downloaded}% downloaded`;
}

const removeKept = (kept) =>
  destroy(`Remove the vectors of ${kept.join(", ")}?`, "Moving back will then need the nodes’ copies of their pictures.", "Remove", "backbone/kept", "DELETE");

async function change() {
  let plan, asked;
  await ask({
    title: "Change the backbone",
    text: "“fast” suits small boards, and “accurate” needs several times the processor. You see what the move takes before it begins; working that out can take a minute.",
    fields: [["fast, default, accurate, a model’s name, or a folder on the server", el("input", { required: true, autocapitalize: "off", spellcheck: false })]],
    action: "Plan the move",
    async submit(typed) {
      asked = typed.trim();
      const reply = await api("backbone/plan", { method: "POST", json: { name: asked } });
      if (reply.same) throw new Error("The fleet uses that backbone already.");
      plan = reply;
    },
  });
  if (plan) await confirm(plan, asked);
}

function confirm(plan, asked) {
  const tick = (site, text, more) => el("label", { className: "tick" }, el("input", { type: "checkbox", value: site.name, ...more }), text);
  const rows = plan.sites.map((site) => {
    const lacking = Object.entries(site.lacking ?? {});
    const lost = lacking.slice(0, LACKING_SHOWN).map(([label, pictures]) => `${label} (${number(pictures)})`).join(", ");
    return el("div", {},
      el("strong", {}, name(site.name)), " ",
      quiet(site.lacking ? `downloads ${size(site.download)}, and works through ${count(site.work, "picture")}` : "is offline"),
      !site.lacking && site.pictures > 0 && tick(site, `Do not wait for its ${count(site.pictures, "picture")}`, { name: "without" }),
      lacking.length > 0 && tick(site, `Do without the pictures that it no longer has: ${lost}${lacking.length > LACKING_SHOWN ? ", …" : ""}`, { name: "accept_loss", required: true }));
  });
  const body = el("div", { className: "stack" }, rows);
  const ticked = (kind) => [...body.querySelectorAll("input")].filter((box) => box.name === kind && box.checked).map((box) => box.value);
  return ask({
    title: `Move to ${plan.backbone}?`,
    text: "The present model keeps answering, and can be taught, until the new one is ready.",
    body,
    action: "Move",
    submit: () => api("backbone", { method: "PUT", json: { name: asked, without: ticked("without"), accept_loss: ticked("accept_loss") } }),
  });
}
