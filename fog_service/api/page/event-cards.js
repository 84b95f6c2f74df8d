// Events as pictures, and correcting one.

import { stateText } from "../shared/states.js";
import { ask, draw, el, name, quiet, when } from "../shared/view.js";
import { openMarker } from "./marker.js";
import { classField, picture } from "./pictures.js";
import { RegionFrames } from "./region-frames.js";
import { classesToOffer, teachRegion } from "./region-lessons.js";

let node;
const cardsIn = new Map(); // by a grid's id: its cards, which last so that no picture is fetched twice

// `events` are oldest first, as the node gives them. The newest is shown first.
export function showEvents(id, events, latest) {
  node = latest;
  const [old, keys] = [cardsIn.get(id), events.map((event) => `${event.id} ${event.region}`)];
  const cards = new Map(keys.map((key, n) => [key, old?.get(key) ?? cardOf(events[n])]));
  cardsIn.set(id, cards);
  draw(id, keys, () => [...cards.values()].reverse());
}

const regionOf = (event) => node.cameras.find((camera) => camera.name === event.camera)?.regions[event.region];
const titleOf = (event) => (event.online ? stateText(event) ?? "no state" : "offline");

// Each picture costs the node a decoding, so those far below the screen wait.
function onceNear(element, act) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    act();
  }, { rootMargin: "50%" });
  observer.observe(element);
}

function cardOf(event) {
  const outcome = el("div", { className: "stack", role: "status" });
  const wrong = event.online && node.status.keeps_pictures && regionOf(event) &&
    el("button", { type: "button", className: "small", onclick: () => correct(event, outcome) }, "That was wrong");
  const frame = el("div", { className: "frame" });
  const showNone = () => {
    frame.replaceChildren(quiet(event.online ? "No picture is kept" : "The camera was lost"));
    if (wrong) wrong.remove();
  };
  const showPicture = () => {
    const image = picture(`events/${event.id}/picture`, `${event.region}: ${titleOf(event)}`);
    image.addEventListener("error", showNone);
    image.onclick = () => ask({ title: `${event.camera} · ${event.region}: ${titleOf(event)}`, text: time.textContent, body: enlarged(event), cancel: "Close" });
    frame.append(image);
  };
  if (event.online && node.status.keeps_pictures) onceNear(frame, showPicture);
  else showNone();
  const time = el("time", { className: "quiet", dateTime: new Date(1000 * event.time).toISOString() }, when(event.time, { second: "2-digit" }));
  return el("article", { className: `event ${!event.online ? "lost" : event.unknown ? "unknown" : ""}` },
    frame,
    el("p", {}, el("strong", {}, name(titleOf(event))), event.previous && quiet(" was ", name(event.previous))),
    el("p", { className: "place" }, name(event.camera), " · ", name(event.region)),
    time, wrong, outcome);
}

// It takes the focus, so that a second Enter teaches nothing by chance.
const enlarged = (event) => el("div", { className: "frame large", tabIndex: -1, autofocus: true }, picture(`events/${event.id}/picture`));

async function correct(event, outcome) {
  if (event.counts) return openMarker(new RegionFrames(event.camera, event.region), `event-${event.id}`);
  let label;
  const field = classField();
  const choose = (choice) => {
    field.value = choice;
    field.form.requestSubmit();
  };
  const choices = classesToOffer(regionOf(event) ?? { lessons: {} }, node.status.head?.labels ?? []).filter((each) => each !== event.label);
  await ask({
    title: `What did “${event.region}” show?`,
    text: `The node said “${titleOf(event)}”. The region learns this picture, and the event stays in the history.`,
    body: el("div", { className: "stack" },
      enlarged(event),
      el("div", { className: "row choices" }, choices.map((each) => el("button", { type: "button", onclick: () => choose(each) }, name(each))))),
    fields: [[choices.length ? "Or another class" : "Class name", field]],
    action: "Teach",
    submit: (typed) => (label = typed),
  });
  if (label) await teachRegion(`events/${event.id}/label`, { label }, outcome);
}
