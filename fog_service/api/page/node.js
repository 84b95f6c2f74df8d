// The frame of the node's page: its header, and whichever view the address names.

import { api, poll } from "../shared/api.js";
import { $, draw, el, number, pill } from "../shared/view.js";
import { showCamera } from "./camera.js";
import { showClasses } from "./classes.js";
import { showHistory } from "./history.js";
import { showInbox, showWaiting } from "./inbox.js";
import { isMarking } from "./marker.js";
import { showMessages } from "./messages.js";
import { showOverview } from "./overview.js";
import { showProblems } from "./problems.js";
import { route } from "./route.js";
import { showSystem } from "./system.js";
import { showTeaching } from "./teaching.js";

// Each gets { status, cameras }, and the address's parameters.
const VIEWS = {
  cameras: showOverview,
  camera: showCamera,
  history: showHistory,
  messages: showMessages,
  inbox: showInbox,
  classes: showClasses,
  teach: showTeaching,
  system: showSystem,
};

const currentView = () => (Object.hasOwn(VIEWS, route().view) ? route().view : "cameras");

function switchView() {
  const view = currentView();
  if (!$(`${view}-view`).hidden) return;
  for (const each of Object.keys(VIEWS)) $(`${each}-view`).hidden = each !== view;
  for (const link of $("views").querySelectorAll("a")) link.ariaCurrent = link.hash.startsWith(`#/${view}`) ? "page" : null;
  scrollTo(0, 0);
}

function showFrame({ name, head, link, outbox, keeps_pictures: keeps }) {
  document.title = `${name ?? "fogsieve"} · node`;
  draw("name", name, () => name ?? "fogsieve");
  draw("state", [link.connected, head?.version, outbox], () => [
    link.connected ? pill("good", "Link up") : pill("warn", "Link down"),
    pill("", head ? `Model ${head.version}` : "No model yet"),
    outbox && pill("warn", `${number(outbox)} to send`),
  ]);
  draw("promise", keeps, () => (keeps
    ? "Pictures stay on this node, unless you turn them on for a message or an outlet."
    : "Pictures are not stored and never leave this node. Keep the originals: a change of backbone needs them."));
  draw("known", head?.labels ?? [], (labels) => labels.map((value) => el("option", { value })));
}

switchView();
const refresh = poll(async () => {
  if (isMarking()) return; // more frames would push the frozen one out of the node's memory
  const [status, cameras] = await Promise.all([api("status"), api("cameras")]);
  const node = { status, cameras };
  showFrame(status);
  showProblems(node);
  await Promise.all([status.keeps_pictures && showWaiting(), VIEWS[currentView()](node, route().params)]);
}, 2);
addEventListener("refresh", refresh);
addEventListener("hashchange", () => {
  switchView();
  refresh();
});
