// A link to a file. A browser's own download would hide the reason for a refusal. So the page fetches a small
// file itself, and opens a large one in a tab, which either shows the refusal or streams the file to disk.

import { send, unreachable } from "../core/api.js";
import { h } from "../core/dom.js";
import { openDialog } from "./dialog.js";
import { problem } from "./feedback.js";

const MOST_CELLS_HELD = 10e6;
const SECONDS_HELD = 60;

export function download(href, label, description, nCells = 0) {
  async function onclick(event) {
    event.preventDefault();
    if (link.ariaBusy === "true") return;
    link.ariaBusy = "true";
    await save(href).catch((error) => openDialog(`Could not download ${description}`, problem(error)));
    link.ariaBusy = null;
  }
  const how = nCells > MOST_CELLS_HELD ? { target: "_blank" } : { download: "", onclick };
  const attributes = { href, ...how, "aria-label": `Download ${description} as ${label}` };
  const link = h("a.button.small", attributes, label);
  return link;
}

async function save(href) {
  const response = await send("GET", href);
  const name = response.headers.get("Content-Disposition")?.match(/filename="(.*)"/)?.[1] ?? "";
  const content = await response.blob().catch(() => Promise.reject(unreachable()));
  // Without this type, an SVG could be opened as a part of this site.
  const held = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  setTimeout(() => URL.revokeObjectURL(held), 1000 * SECONDS_HELD);
  h("a", { href: held, download: name }).click();
}
