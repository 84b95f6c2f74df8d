// What happened: a timeline for each region, and the events as pictures. The filters are in the address.

import { api } from "../shared/api.js";
import { $, draw, el, empty, field, growing, quiet } from "../shared/view.js";
import { showEvents } from "./event-cards.js";
import { go, queryOf, refresh, route } from "./route.js";
import { timeline } from "./timeline.js";

const EVENTS_AT_ONCE = 24;
const MOST_EVENTS = 900; // in one view; a shorter period shows the earlier ones
const REGIONS_AT_ONCE = innerWidth < 800 ? 3 : 6; // so that a phone reaches the events soon
const TIMELINE_SECONDS = 15; // between two readings, which may each go through every event
const HOUR = 3600;
const PERIODS = { hour: HOUR, day: 24 * HOUR, week: 7 * 24 * HOUR, month: 30 * 24 * HOUR };

const regionList = growing(REGIONS_AT_ONCE, refresh);
let eventsWanted = EVENTS_AT_ONCE;
let filters = null; // as a query
let timelines = { asked: "", at: 0, reply: null };

export async function showHistory(node, params) {
  const { camera, region, label, since, until, period = since || until ? "custom" : "day" } = params;
  const mine = queryOf(params);
  if (mine !== filters) {
    [filters, eventsWanted, regionList.shown] = [mine, EVENTS_AT_ONCE, REGIONS_AT_ONCE];
    [field("period").value, field("since").value, field("until").value] = [period, localTime(since), localTime(until)];
    $("own-period").hidden = period !== "custom";
  }
  const span = { since: Object.hasOwn(PERIODS, period) ? Math.floor(Date.now() / 1000) - PERIODS[period] : since, until };
  const asked = `${queryOf({ ...params, label: null })} ${regionList.shown}`;
  if (asked !== timelines.asked || Date.now() - timelines.at > 1000 * TIMELINE_SECONDS) {
    const reply = api(`events/timelines?${queryOf({ camera, region, ...span, limit: regionList.shown })}`);
    timelines = { asked, at: Date.now(), reply };
  }
  const events = api(`events?${queryOf({ camera, region, label, ...span, last: eventsWanted + 1 })}`);
  await Promise.all([
    events.then((found) => mine === filters && drawEvents(node, found)),
    timelines.reply.then((history) => mine === filters && drawTimelines(node, params, history)),
  ]);
}

function drawTimelines(node, params, history) {
  offerChoices(node, params, history);
  draw("timelines", [history, params.label], () => (history.regions.length
    ? [...history.regions.map((each) => timeline(each, history, params.label, showPeriod)), regionList.more(history.total, "regions")]
    : empty(node.cameras.length ? "No region fits these filters." : "Each region gets a timeline here, once there is a camera.")));
}

function drawEvents(node, events) {
  showEvents("past-events", events.slice(-eventsWanted), node);
  draw("more-events", [events.length > 0, events.length > eventsWanted, eventsWanted < MOST_EVENTS], moreEvents);
}

function moreEvents([hasAny, hasMore, hasRoom]) {
  if (!hasAny) return empty("No event fits these filters.");
  if (!hasMore) return null;
  const onclick = () => ((eventsWanted += 2 * EVENTS_AT_ONCE), refresh());
  return hasRoom ? el("button", { type: "button", className: "more", onclick }, "Show earlier events") : quiet("Choose a period to see earlier events.");
}

function offerChoices({ cameras, status }, params, history) {
  const regions = cameras.filter(({ name }) => !params.camera || name === params.camera).flatMap((camera) => Object.keys(camera.regions));
  const seen = history.regions.flatMap(({ states, counts }) => [...states, ...counts]).map(({ label }) => label);
  const choices = {
    camera: ["All cameras", cameras.map(({ name }) => name)],
    region: ["All regions", regions],
    label: ["All classes", [...seen, ...(status.head?.labels ?? [])].sort()],
  };
  for (const [filter, [all, some]] of Object.entries(choices)) {
    const names = [...new Set([...some, params[filter]])].filter(Boolean);
    draw(`only-${filter}`, [names, params[filter]], () => [new Option(all, ""), ...names.map((each) => new Option(each, each, false, each === params[filter]))]);
  }
}

// As an <input type="datetime-local"> has it.
function localTime(seconds) {
  const time = new Date(1000 * seconds);
  return seconds && time.getTime() ? new Date(time.getTime() - 60_000 * time.getTimezoneOffset()).toISOString().slice(0, 16) : "";
}

const change = (changes) => go("history", { ...route().params, ...changes });
const showPeriod = (since, until) => change({ period: null, since, until });

$("to-events").onclick = () => {
  $("events-title").scrollIntoView();
  $("events-title").focus();
};
$("only-camera").onchange = () => change({ camera: field("only-camera").value, region: null });
$("only-region").onchange = () => change({ region: field("only-region").value });
$("only-label").onchange = () => change({ label: field("only-label").value });
$("period").onchange = () => change({ period: field("period").value, since: null, until: null });
for (const end of ["since", "until"]) {
  // A field's value changes with each digit typed, so the filter waits until the year is whole.
  $(end).onchange = () => field(end).validity.valid && change({ [end]: new Date(field(end).value).getTime() / 1000 });
}
