// The frames that pages are made of.

import { fill, h, newId } from "../core/dom.js";
import { number } from "../core/format.js";
import { button } from "./inputs.js";

export function pageHeader(title, facts, ...actions) {
  const about = h(
    "p.facts",
    facts.filter(Boolean).map((fact) => h("span", fact)),
  );
  return h("header.page-header", h("div", h("h1", title), about), h("div.row", actions));
}

export function card(title, ...content) {
  const id = newId();
  return h("section.card.stack", { "aria-labelledby": id }, h("h2", { id }, title), content);
}

/** `entries` are `[label, value, remark]`. */
export function tiles(entries) {
  const tile = ([label, value, remark]) =>
    h("div", h("dt", label), h("dd", value), remark && h("dd.remark", remark));
  return entries.length > 0 && h("dl.tiles", entries.map(tile));
}

/** `rows` are lists of cells. A heading or a cell that is not yet a `th` or `td` is put in one. */
export function table(label, headings, rows) {
  const inside = (tag) => (cell) => (cell instanceof HTMLTableCellElement ? cell : h(tag, cell));
  const head = h("thead", h("tr", headings.map(inside("th"))));
  const body = h(
    "tbody",
    rows.map((cells) => h("tr", cells.map(inside("td")))),
  );
  return h("div.scroller", { tabindex: 0, role: "region", "aria-label": label }, h("table", head, body));
}

/** `labels` maps keys to captions, and `open(key)` returns that tab's content. */
export function tabs(label, labels, first, open) {
  const keys = Object.keys(labels);
  const panel = h("div.stack", { role: "tabpanel", id: newId() });
  const tab = (key) =>
    button(labels[key], () => choose(key), { role: "tab", id: newId(), "aria-controls": panel.id });
  const buttons = keys.map(tab);

  function choose(key) {
    for (const [at, each] of buttons.entries()) {
      each.ariaSelected = keys[at] === key;
      each.tabIndex = keys[at] === key ? 0 : -1;
    }
    panel.setAttribute("aria-labelledby", buttons[keys.indexOf(key)].id);
    fill(panel, open(key));
  }
  function onkeydown({ key, target }) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) buttons.at((buttons.indexOf(target) + step) % keys.length).focus();
  }
  choose(keys.includes(first) ? first : keys[0]);
  return h("div.stack", h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, buttons), panel);
}

/** Steps through `total` things, `size` at a time, and calls `onMove(offset)`. Nothing if they fit one page. */
export function pager(noun, total, size, onMove) {
  if (total <= size) return null;
  let offset = 0;
  const place = h("span", { role: "status" });
  const describe = () =>
    fill(
      place,
      `${noun} ${number(offset + 1)}–${number(Math.min(total, offset + size))} of ${number(total)}`,
    );
  function step(arrow, word, change) {
    const move = () => {
      if (offset + change < 0 || offset + change >= total) return;
      onMove((offset += change));
      describe();
    };
    return button(arrow, move, { class: "small", "aria-label": `${word} ${noun.toLowerCase()}` });
  }
  return h("div.row.pager", step("‹", "Earlier", -size), describe(), step("›", "Later", size));
}
