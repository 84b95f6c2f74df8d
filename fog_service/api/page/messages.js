// Messages to people: who gets them, the rules that send them, and the last ones.

import { api } from "../shared/api.js";
import { $, count, draw, duration, el, empty, name, notice, pill, put, quiet, sinceWhen, when } from "../shared/view.js";
import { change, smallButton, standing } from "./outlets.js";
import { addRule } from "./rule-form.js";

const MESSAGES_SHOWN = 20;

let recipients = [];
let node;

const pathOf = (recipient) => `messages/recipients/${encodeURIComponent(recipient)}`;

export async function showMessages(now) {
  [node, recipients] = [now, now.status.recipients];
  const [rules, messages] = await Promise.all([api("messages/rules"), api(`messages?last=${MESSAGES_SHOWN}`)]);
  const lacking = recipients.length ? !node.cameras.length && "Add a camera first." : "Add a recipient first.";
  $("add-rule").hidden = Boolean(lacking);
  draw("recipients", recipients, () => (recipients.length
    ? recipients.map(recipientCard)
    : empty("Nobody is told anything yet. Messages can go to Telegram, ntfy, email and many other services.")));
  draw("rules", [rules, lacking], () => (rules.length
    ? rules.map(ruleCard)
    : empty(`A rule says, for example, “tell me if the gate is open for ten minutes”. ${lacking || ""}`)));
  draw("messages", messages, () => (messages.length ? messages.slice(-MESSAGES_SHOWN).toReversed().map(messageCard) : empty("None yet.")));
}

function recipientCard(recipient) {
  const who = recipient.name;
  const unsent = recipient.waiting + recipient.set_aside;
  const resend = () => change({
    title: `Send ${count(recipient.set_aside, "message")} to “${who}” again?`,
    action: "Send again",
    submit: () => api(`${pathOf(who)}/resend`, { method: "POST" }),
  });
  const dismiss = () => change({
    title: `Give up sending ${count(unsent, "message")} to “${who}”?`,
    action: "Dismiss",
    danger: true,
    submit: () => api(`${pathOf(who)}/unsent`, { method: "DELETE" }),
  });
  const remove = () => change({
    title: `Remove “${who}”?`,
    text: "Its messages go with it, and so do the rules that are for it alone.",
    action: "Remove",
    danger: true,
    submit: () => api(pathOf(who), { method: "DELETE" }),
  });
  return el("div", { className: "stack entry" },
    el("div", { className: "row" },
      el("h3", {}, name(who)), quiet(recipient.address), standing(recipient, "message"),
      recipient.problems && pill("", "Cameras’ problems")),
    recipient.error && notice("bad", `It is being tried again: ${recipient.error}.`),
    el("div", { className: "row" },
      smallButton("Send a test", `Send ${who} a test`, () => sendTest(who)),
      smallButton("Edit", `Edit ${who}`, () => editRecipient(recipient)),
      recipient.set_aside > 0 && smallButton("Send again", `Send ${who} its messages again`, resend),
      unsent > 0 && smallButton("Dismiss", `Dismiss the messages of ${who}`, dismiss),
      smallButton("Remove", `Remove ${who}`, remove)));
}

async function sendTest(who) {
  put($("tested"), notice("", ["Sending a test to ", name(who), "…"]));
  put($("tested"), await api(`${pathOf(who)}/test`, { method: "POST" }).then(
    () => notice("good", ["The test was sent to ", name(who), "."]),
    (error) => notice("bad", error.message)));
}

// Adds one if `old` is left out.
function editRecipient(old) {
  const text = (more) => el("input", { required: !old, autofocus: true, autocomplete: "off", autocapitalize: "off", spellcheck: false, ...more });
  const who = text({ maxLength: 64, pattern: "[^\\/]*[^\\/.][^\\/]*", title: "A name without a /", placeholder: "my phone", dir: "auto" });
  const url = text({ placeholder: "ntfys://ntfy.sh/your-secret-topic" });
  const problems = el("input", { type: "checkbox", checked: old?.problems ?? true });
  const pictures = el("input", { type: "checkbox", checked: old?.pictures ?? false });
  return change({
    title: old ? `Edit “${old.name}”` : "Add a recipient",
    body: el("div", { className: "stack" },
      !old && el("label", {}, "Name", who),
      el("label", {}, old ? "Apprise URL (empty: keep it)" : "Apprise URL", url),
      el("p", { className: "quiet" },
        el("a", { href: "https://appriseit.com", target: "_blank", rel: "noreferrer" }, "Apprise"),
        " has a form of URL for each service. The node keeps it secret, and never shows it again."),
      el("label", { className: "tick" }, problems, "Tell it when a camera is offline or has a problem"),
      el("label", { className: "tick" }, pictures, "Send it pictures. They then leave this node.")),
    action: "Save",
    submit() {
      const typed = who.value.normalize().trim().replace(/\s+/g, " ");
      if (!old && recipients.some((each) => each.name === typed)) throw new Error("There is a recipient of that name already.");
      const json = { url: url.value.trim() || undefined, problems: problems.checked, pictures: pictures.checked };
      return api(pathOf(old?.name ?? typed), { method: "PUT", json });
    },
  });
}

function ruleCard(rule) {
  const remove = () => change({
    title: "Remove this rule?",
    text: `${rule.camera} / ${rule.region} shows ${rule.condition}`,
    action: "Remove",
    danger: true,
    submit: () => api(`messages/rules/${rule.id}`, { method: "DELETE" }),
  });
  return el("div", { className: "stack entry" },
    el("p", {},
      "Tell ", rule.to ? name(rule.to) : "everyone", " when ", name(rule.camera), " / ", name(rule.region), " shows ",
      el("strong", {}, name(rule.condition)), rule.seconds ? ` for ${duration(rule.seconds)}. ` : ". ",
      rule.quiet > 0 && quiet(`Quiet for ${duration(rule.quiet)} after it ends.`)),
    rule.warning && notice("warn", `It sends nothing: ${rule.warning}.`),
    el("div", { className: "row" },
      smallButton("Remove", `Remove rule ${rule.id}`, remove),
      rule.since !== null && pill("warn", `It is so, ${sinceWhen(rule.since)}`)));
}

const messageCard = ({ time, recipient, text, sent, refusal }) =>
  el("div", { className: "entry" },
    el("p", {}, name(text)),
    el("div", { className: "row" },
      quiet(when(time), ", to ", name(recipient)),
      refusal ? pill("warn", `Set aside: ${refusal}`) : sent ? pill("good", "Sent") : pill("", "Waiting")));

$("add-recipient").onclick = () => editRecipient();
$("add-rule").onclick = () => addRule(node);
