// How the node itself is doing: its accuracy, where its events go, and the bytes that it has saved.

import { accuracyCard } from "../shared/accuracy.js";
import { api } from "../shared/api.js";
import { count, draw, el, empty, notice, savings } from "../shared/view.js";
import { askSample } from "./inbox.js";

export async function showSystem({ status }) {
  const { outlets } = status;
  draw("savings", status.bytes, savings);
  draw("outlets", outlets, () => (outlets.length ? outlets.map(outlet) : empty("Events stay on this node. Send them on with --mqtt or --webhook.")));
  const quality = status.head ? await api("quality") : null;
  draw("accuracy", [quality?.overall, quality?.levelled_off, quality?.needs_labels], () => (quality
    ? accuracyCard(quality, status.keeps_pictures && el("div", {}, el("button", { type: "button", onclick: askSample }, "Measure it…")))
    : empty("It appears once there is a model, and pictures to classify.")));
}

const outlet = ({ address, waiting, error }) =>
  (error ? notice("bad", `${address}: ${error}; ${count(waiting, "event")} waiting`) : notice("good", `To ${address}`));
