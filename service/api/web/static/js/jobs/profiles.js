// The clusters side by side, column by column, shaded by how far each is from the whole.

import { h } from "../core/dom.js";
import { number, percent } from "../core/format.js";
import { swatch } from "../widgets/feedback.js";
import { card, table } from "../widgets/layout.js";

const FULL_SHADE = 2; // In overall standard deviations.

export function profiles(clusters, overall, { transpose, columns }, most) {
  const groups = [...clusters, overall];
  const line = (name, cell) => [h("th", { scope: "row" }, name), ...groups.map(cell)];
  const rows = [
    ...Object.keys(overall.profile).map((name) => line(name, (group) => meanCell(name, group, overall))),
    ...Object.keys(overall.levels).map((name) => line(name, (group) => levelCell(group.levels[name]))),
  ];
  if (!rows.length) return null;
  const headings = clusters.map(({ name, color }) => h("th.number", swatch(color), name));
  let shown = "";
  if (transpose && rows.length === most) shown = ` At most ${most} of the table's rows are shown.`;
  else if (!transpose && columns?.length > rows.length)
    shown = ` These are ${rows.length} of the ${number(columns.length)} columns.`;
  return card(
    "Profiles",
    h(
      "p.muted",
      `Mean ± standard deviation, in your own units. Red is above the overall mean, and blue below it.${shown}`,
    ),
    table("Profiles", [transpose ? "Row" : "Column", ...headings, h("th.number", "Overall")], rows),
  );
}

function meanCell(name, { profile, spread }, overall) {
  const effect =
    (profile[name] != null && (profile[name] - overall.profile[name]) / overall.spread[name]) || 0;
  const style = {
    "--shade": Math.min(1, Math.abs(effect) / FULL_SHADE),
    "--hue": `var(--${effect > 0 ? "high" : "low"})`,
  };
  return h(
    "td.number.shaded",
    { style },
    number(profile[name]),
    spread[name] != null && h("small", ` ± ${number(spread[name])}`),
  );
}

function levelCell(shares = {}) {
  const [commonest] = Object.entries(shares).sort((a, b) => b[1] - a[1]);
  return h("td.number", commonest ? [commonest[0], h("small", ` ${percent(commonest[1])}`)] : "–");
}
