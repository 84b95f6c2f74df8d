// What the server's page can change. Each action asks first.

import { api } from "../shared/api.js";
import { ask, count, el, selectAll } from "../shared/view.js";

const AGAIN = "Every node gets a model trained without them. The same pictures can be taught again.";

const input = (properties) => el("input", { maxLength: 128, dir: "auto", ...properties });
export const destroy = (title, text, action, path, method) =>
  ask({ title, text, action, danger: true, submit: () => api(path, { method }) });

// What can be done to one thing, behind one button. Each entry is [text, act, whether it destroys].
export async function menu(title, entries) {
  let chosen = () => {};
  const choice = ([text, act, danger]) => el("button", {
    type: "button",
    className: danger ? "danger" : "",
    onclick: () => ((chosen = act), body.closest("dialog").close()),
  }, text);
  const body = el("div", { className: "stack menu" }, entries.filter(Boolean).map(choice));
  await ask({ title, body });
  await chosen();
}

export const rename = ({ id, name }) =>
  ask({
    title: `Rename “${name}”`,
    text: "Uploads under the old name will still reach this class.",
    fields: [["New name", input({ value: name, required: true, onfocus: selectAll })]],
    action: "Rename",
    submit: (name) => api(`classes/${id}`, { method: "PATCH", json: { name } }),
  });

export function merge({ id, name, images }, classes) {
  const others = classes.filter((other) => other.id !== id).map((other) => new Option(other.name, other.id));
  return ask({
    title: `Merge “${name}”`,
    text: `Its ${count(images, "picture")} will move into the class you choose. They cannot be split again.`,
    fields: [["Into", el("select", { required: true }, new Option("Choose a class", ""), others)]],
    action: "Merge",
    danger: true,
    submit: (into) => api(`classes/${id}/merge`, { method: "POST", json: { into: Number(into) } }),
  });
}

export const remove = ({ id, name, images }) =>
  destroy(`Delete “${name}”?`, `This removes ${count(images, "picture")}. ${AGAIN}`, "Delete", `classes/${id}`, "DELETE");

export const dropRound = ({ id, node, images }) =>
  destroy(`Drop round ${id}?`, `This removes ${count(images, "picture")} from “${node}”. ${AGAIN}`, "Drop", `rounds/${id}`, "DELETE");

export const dropNode = ({ id, name }) =>
  destroy(`Drop all that “${name}” sent?`, `This removes all its rounds. ${AGAIN}`, "Drop", `nodes/${id}/rounds`, "DELETE");

export const revoke = ({ id, name }) =>
  destroy(`Revoke “${name}”?`, "It will need a new token to connect again. What it sent stays.", "Revoke", `nodes/${id}/revoke`, "POST");

export const rollBack = ({ version }) =>
  destroy(`Roll back to model ${version}?`, "Every node will use this model until you release it. New rounds are stored, but not learned.", "Roll back", `heads/${version}/rollback`, "POST");

export const release = () =>
  ask({
    title: "Release the rollback?",
    text: "The server will train on all that it stores. Drop the round at fault first, or it will be learned again.",
    action: "Release",
    submit: () => api("heads/release", { method: "POST" }),
  });

export async function invite() {
  /** @type {{ token: string, address: string, loopback: boolean }} */
  let invitation;
  await ask({
    title: "Invite a node",
    text: "Inviting a known name again replaces that node's token.",
    fields: [
      ["Name", input({ required: true })],
      ["Address that it will dial (optional)", input({ placeholder: "HOST:PORT", maxLength: 300 })],
    ],
    action: "Invite",
    async submit(name, address) {
      invitation = await api("nodes", { method: "POST", json: { name, address: address.trim() || null } });
    },
  });
  if (!invitation) return;
  const value = `fogsieve fog --join ${invitation.token}`;
  await ask({
    title: "Start the node",
    text: `The token is a secret, and is shown only now. It dials ${invitation.address}` +
      (invitation.loopback ? ", which works only on the server's own machine." : "."),
    fields: [["Command", el("textarea", { value, rows: 6, readOnly: true, onfocus: selectAll })]],
    cancel: "Done",
  });
}
