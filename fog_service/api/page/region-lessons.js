// Teaching a region one picture, be it of now or of a past event, and undoing that.

import { api } from "../shared/api.js";
import { el, name, notice, put } from "../shared/view.js";
import { learnAndTell, newRound } from "./rounds.js";
import { refresh } from "./route.js";

const CLASS_BUTTONS = 8; // for a region that lists no classes, if the node knows no more than this

// A region that has been taught two classes is taken to be about those.
export function classesToOffer({ classes, lessons }, known) {
  const own = Object.keys(lessons);
  return classes ?? [...new Set([...own, ...(own.length < 2 && known.length <= CLASS_BUTTONS ? known : [])])];
}

// Posts the lesson, and says in `place` how it goes. `picture` is shown there too.
export async function teachRegion(path, json, place, picture = null) {
  const progress = el("div", { className: "stack" });
  put(place, progress);
  try {
    const lesson = await api(`${path}?round=${newRound()}`, { method: "POST", json });
    const onclick = async () => put(place, await undo(lesson));
    place.prepend(el("div", { className: "row" },
      picture, el("span", {}, "Taught as ", el("strong", {}, name(json.label))),
      lesson.accepted > 0 && el("button", { type: "button", className: "small", ariaLabel: "Undo this lesson", onclick }, "Undo")));
    refresh();
    await learnAndTell(lesson, (...parts) => put(progress, parts));
  } catch (error) {
    put(progress, notice("bad", error.message));
  }
}

async function undo({ picture, previous }) {
  const round = newRound();
  try {
    await api(`pictures/labels?round=${round}`, { method: "POST", json: { labels: { [picture]: previous } } });
    await api(`rounds?round=${round}`, { method: "POST" });
    refresh();
    return notice("good", "The lesson is undone.");
  } catch (error) {
    return notice("bad", error.message);
  }
}
