// What the form starts with, judged from the data.

import { get, path } from "../core/api.js";
import { number, shortened } from "../core/format.js";

const SAMPLE = { limit: 300, column_limit: 200 };
const UNEQUAL_SPREADS = 5; // The widest column then weighs 25 times as much as the narrowest.
const UNIT = /[([]([^)\]]+)[)\]]\s*$/;

/** By column name, the first rows' values, less the missing ones. */
export async function fetchSample(dataset, signal) {
  if (dataset.kind !== "table") return new Map();
  const { columns, rows } = await get(path("datasets", dataset.id, "rows"), SAMPLE, signal);
  return new Map(
    columns.map((name, at) => [name, rows.map((row) => row[at]).filter((cell) => cell != null)]),
  );
}

/** Why these numeric columns seem to be in different units, or nothing if they do not. */
export function reasonToScale(names, sample) {
  const sampled = names.filter((name) => sample.has(name));
  const units = [...new Set(sampled.map((name) => name.match(UNIT)?.[1]).filter(Boolean))];
  // Brackets also hold times, doses and samples, but then nearly every one of many columns has its own.
  if (units.length > 1 && units.length <= 10)
    return `the columns have different units (${units.slice(0, 3).join(", ")})`;
  const spreads = sampled
    .map((name) => [shortened(name, 30), spread(sample.get(name))])
    .filter(([, it]) => it > 0);
  if (spreads.length < 2) return;
  spreads.sort((a, b) => a[1] - b[1]);
  const [[narrow, least], [wide, most]] = [spreads[0], spreads.at(-1)];
  if (most / least < UNEQUAL_SPREADS) return;
  return `“${wide}” varies ${number(Math.round(most / least))} times as widely as “${narrow}”`;
}

/** A range of k to try, if there are rows enough. */
export function suggestedCounts(dataset) {
  const most = Math.min(8, Math.floor(dataset.n_rows / 2));
  if (most <= 2) return Math.min(2, dataset.n_rows);
  return Array.from({ length: most - 1 }, (_, at) => at + 2);
}

function spread(values) {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  return Math.hypot(...values.map((value) => value - mean)) / Math.sqrt(values.length);
}
