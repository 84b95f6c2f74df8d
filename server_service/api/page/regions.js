// Every site's regions, as it last reported them. Sites in trouble come first.

import { stateLine } from "../shared/states.js";
import { count, el, empty, name, pill, quiet, when } from "../shared/view.js";

const REGIONS_SHOWN = 8; // of a site, until it is opened

const opened = new Set(); // the ids of sites
const isTroubled = (node) => !node.online || Boolean(node.regions?.some((row) => row.trouble));

// `list` is from `growing`.
export function sites(nodes, list) {
  const watching = nodes.filter((node) => !node.revoked && (node.regions?.length || node.cameras.total));
  if (!watching.length) return empty("A site’s regions appear here once it has a camera.");
  const inOrder = [...watching.filter(isTroubled), ...watching.filter((node) => !isTroubled(node))];
  return [el("div", { className: "sites" }, inOrder.slice(0, list.shown).map(site)), list.more(inOrder.length, "sites")];
}

function site({ id, name: title, online, last_seen: lastSeen, regions }) {
  const rows = [...(regions ?? [])].sort((a, b) => Number(Boolean(b.trouble)) - Number(Boolean(a.trouble)));
  const rest = rows.length > REGIONS_SHOWN && el("details", { open: opened.has(id), ontoggle: () => (rest.open ? opened.add(id) : opened.delete(id)) },
    el("summary", { className: "quiet" }, count(rows.length - REGIONS_SHOWN, "more region")), lines(rows.slice(REGIONS_SHOWN)));
  return el("div", { className: online ? "site" : "site stale" },
    el("div", { className: "row spread" },
      el("h3", {}, name(title)),
      online ? quiet(`reported ${when(lastSeen)}`) : pill("bad", `Offline; as of ${when(lastSeen)}`)),
    regions ? lines(rows.slice(0, REGIONS_SHOWN)) : quiet("Upgrade this node to see its regions here."),
    rest);
}

const lines = (rows) => el("ul", { className: "states" }, rows.map((row) => stateLine([name(row.camera), " · ", name(row.region)], row)));
