// How the node itself is doing: its accuracy, where its events go, and the bytes that it has saved.

import { accuracyCard } from "../shared/accuracy.js";
import { api } from "../shared/api.js";
import { draw, el, empty, savings } from "../shared/view.js";
import { askSample } from "./inbox.js";
import { showOutlets } from "./outlets.js";

export async function showSystem({ status }) {
  draw("savings", status.bytes, savings);
  await showOutlets(status.outlets);
  const quality = status.head ? await api("quality") : null;
  draw("accuracy", [quality?.overall, quality?.levelled_off, quality?.needs_labels], () => (quality
    ? accuracyCard(quality, status.keeps_pictures && el("div", {}, el("button", { type: "button", onclick: askSample }, "Measure it…")))
    : empty("It appears once there is a model, and pictures to classify.")));
}
