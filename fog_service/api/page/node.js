import { accuracyCard } from "../shared/accuracy.js";
import { api, poll } from "../shared/api.js";
import { $, count, draw, el, empty, notice, number, pill, savings } from "../shared/view.js";
import { showCameras } from "./cameras.js";
import { showClasses } from "./classes.js";
import { askSample, showInbox } from "./inbox.js";
import { showTeaching } from "./teaching.js";

const refresh = poll(async () => {
  const status = await api("status");
  const quality = status.head ? await api("quality") : null;
  const { name, head, link, outbox, refused, warnings, keeps_pictures: keeps } = status;
  const labels = head?.labels ?? [];
  document.title = `${name ?? "fogsieve"} · node`;
  draw("name", name, () => name ?? "fogsieve");
  draw("state", [link.connected, head?.version, outbox], () => [
    link.connected ? pill("good", "Link up") : pill("warn", "Link down"),
    pill("", head ? `Model ${head.version}` : "No model yet"),
    outbox && pill("warn", `${number(outbox)} to send`),
  ]);
  draw("notices", [link, refused, warnings], () => [
    !link.connected && notice("warn",
      `Not connected to ${link.address}${link.error ? ` (${link.error})` : ""}. ` +
      "Predictions still work, and what you teach waits on this node."),
    refused && notice("bad", `The server refused ${count(refused, "round")}; the node's log says why.`),
    ...warnings.map((text) => notice("warn", text)),
  ]);
  draw("promise", keeps, () => (keeps
    ? "Pictures never leave this node. It keeps small copies, unless it is started with --keep-pictures off."
    : "Pictures are not stored and never leave this node. Keep the originals: a change of backbone needs them."));
  draw("savings", status.bytes, savings);
  draw("known", labels, () => labels.map((value) => el("option", { value })));
  draw("accuracy", [quality?.overall, quality?.levelled_off, quality?.needs_labels], () => (quality
    ? accuracyCard(quality, keeps && el("div", {}, el("button", { type: "button", onclick: askSample }, "Measure it…")))
    : empty("It appears once there is a model, and pictures to classify.")));
  showTeaching(status);
  await Promise.all([showCameras(labels, quality, () => refresh()), showInbox(status), showClasses(status, quality)]);
}, 2);
