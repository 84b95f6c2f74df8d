// Getting files from the user, and packing them so that the node reads their folders.
// A chosen file is { path, file }.

import { api } from "../shared/api.js";
import { count, el, name } from "../shared/view.js";

const REJECTIONS_SHOWN = 30;
const ARCHIVE = /^[^/]*\.(zip|tar|tgz|tar\.(gz|bz2|xz))$/i;
const BLOCK = 512;
const PACK = "dropped.tar";

export const isArchive = ({ path }) => ARCHIVE.test(path);

export function onChoice(button, input, take) {
  button.onclick = () => input.click();
  input.onchange = () => {
    take([...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    input.value = "";
  };
}

export function onDrop(area, take) {
  area.ondragover = () => area.classList.add("over");
  area.ondragleave = () => area.classList.remove("over");
  area.ondrop = async ({ dataTransfer }) => {
    area.classList.remove("over");
    const dropped = [...dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
      const entry = item.webkitGetAsEntry();
      const file = item.getAsFile();
      return entry ? walk(entry) : { path: file.name, file };
    });
    take((await Promise.all(dropped)).flat());
  };
}

// A browser would otherwise leave the page to show a file dropped beside an area.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

async function walk(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    // Each call gives at most a hundred entries.
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...(await Promise.all(entries.map(walk))));
  }
}

// Posts them, and gives the reply even if no file could be used.
export async function postFiles(path, chosen, label) {
  const loose = chosen.filter((each) => !isArchive(each));
  const body = new FormData();
  for (const { file } of chosen.filter(isArchive)) body.append("files", file);
  if (loose.length) body.append("files", pack(loose));
  if (label) body.append("label", label);
  try {
    return await api(path, { method: "POST", body });
  } catch (error) {
    if (error.reply?.rejected) return error.reply;
    throw error;
  }
}

export const ownName = (text) => text.replace(`${PACK}/`, "");

export const rejections = (rejected, open) => rejected.length > 0 &&
  el("details", { open },
    el("summary", {}, `${count(rejected.length, "file")} rejected`),
    el("ul", { className: "quiet" }, rejected.slice(0, REJECTIONS_SHOWN).map((file) => el("li", {},
      file.name !== PACK && [name(ownName(file.name)), ": "], file.reason))));

// A tar that only refers to the files, so it takes no memory however large they are.
function pack(chosen) {
  const parts = chosen.flatMap(({ path, file }) => [
    ...member("L", new Blob([path, "\0"])), // GNU's record for a name of any length
    ...member("0", file),
  ]);
  return new File([...parts, new Uint8Array(2 * BLOCK)], PACK);
}

function member(type, content) {
  const header = new Uint8Array(BLOCK);
  const write = (offset, text) => header.set(new TextEncoder().encode(text), offset);
  write(0, "file");
  write(124, content.size.toString(8).padStart(11, "0"));
  write(148, " ".repeat(8));
  write(156, type);
  write(257, "ustar  ");
  write(148, `${header.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return [header, content, new Uint8Array(-content.size & (BLOCK - 1))];
}
