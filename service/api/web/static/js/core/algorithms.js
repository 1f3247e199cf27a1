// What the server says of each algorithm. `main.js` loads it before any page but the sign-in page.

import { get, path } from "./api.js";

/** Each algorithm's JSON Schema and declarations, by name, in the server's order. */
export let schemas;

export async function loadAlgorithms() {
  schemas ??= await get(path("algorithms"));
}

export const algorithmTitle = (name) => schemas[name]?.title ?? name;
export const takes = (name, input) => Boolean(schemas[name]?.inputs.includes(input));
export const gives = (name, output) => Boolean(schemas[name]?.outputs.includes(output));

/** The fields of an algorithm that belong to these steps of the preparation. */
export const stepFields = ({ properties }, ...steps) =>
  Object.keys(properties).filter((name) => steps.includes(properties[name]["x-step"]));
