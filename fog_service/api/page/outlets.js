// Where events go, and those that an outlet has set aside.

import { api } from "../shared/api.js";
import { ask, count, draw, el, empty, name, notice, number, pill, quiet, when } from "../shared/view.js";

const SET_ASIDE_SHOWN = 5;

export const smallButton = (text, ariaLabel, onclick) => el("button", { type: "button", className: "small", ariaLabel, onclick }, text);

// Asks first, and shows the outcome at once.
export const change = (question) => ask(question).then(() => dispatchEvent(new Event("refresh")));

// How an outlet or a recipient stands. `noun` is what it is sent.
export const standing = ({ waiting, set_aside: aside, error, pictures }, noun) => [
  error ? pill("bad", "Stuck") : !aside && pill("good", waiting ? "Sending" : "Up to date"),
  waiting > 0 && pill("", `${count(waiting, noun)} waiting`),
  aside > 0 && pill("warn", `${number(aside)} set aside`),
  pictures && pill("", "With pictures"),
];

export async function showOutlets(outlets) {
  const refused = await Promise.all(outlets.map((outlet) =>
    (outlet.set_aside ? api(`events/outlets/${outlet.name}/set-aside?last=${SET_ASIDE_SHOWN}`) : [])));
  draw("outlets", [outlets, refused], () => (outlets.length
    ? outlets.map((outlet, n) => outletCard(outlet, refused[n]))
    : empty("Events stay on this node. Send them on with --mqtt or --webhook.")));
}

function outletCard(outlet, refused) {
  const path = `events/outlets/${outlet.name}`;
  const events = count(outlet.set_aside, "event");
  const resend = () => change({
    title: `Send ${events} again?`,
    text: "They arrive after the later ones, with their old ids.",
    action: "Send again",
    submit: () => api(`${path}/resend`, { method: "POST" }),
  });
  const dismiss = () => change({
    title: `Give up sending ${events}?`,
    text: "They stay in the history.",
    action: "Dismiss",
    danger: true,
    submit: () => api(`${path}/set-aside`, { method: "DELETE" }),
  });
  return el("div", { className: "stack entry" },
    el("div", { className: "row" }, el("h3", {}, outlet.name), quiet(outlet.address), standing(outlet, "event")),
    outlet.error && notice("bad", `It is being tried again: ${outlet.error}.`),
    outlet.warnings.map((text) => notice("warn", `Note: ${text}.`)),
    refused.toReversed().map(({ event, reason }) =>
      el("p", {}, when(event.time), ", ", name(event.camera), " / ", name(event.region), " ", quiet(`Set aside: ${reason}.`))),
    outlet.set_aside > 0 && el("div", { className: "row" },
      smallButton("Send again", `Send ${outlet.name} its events again`, resend),
      smallButton("Dismiss", `Dismiss the events of ${outlet.name}`, dismiss)));
}
