// The chosen algorithm's options: the few that matter first, and the rest under "More options".

import { stepFields } from "../core/algorithms.js";
import { fill, h } from "../core/dom.js";
import { option } from "./options.js";
import { isSweepable, variants } from "./schema.js";
import { suggestedCounts } from "./suggestions.js";

const SET_ELSEWHERE = ["algorithm", "dataset", "columns", "types"];
const MAIN_PREPARATION = ["standardize", "metric"];
const STEPS_FOR_TABLES = ["centers", "missing", "scaling", "transpose", "metric"];

/** `start` holds the values to begin with. */
export function methodOptions(dataset, start) {
  const [main, rest] = [h("div.fields"), h("div.fields")];
  const more = h("details", h("summary", "More options"), rest);
  more.addEventListener("invalid", () => (more.open = true), true);
  const built = new Map(); // An option that two algorithms share keeps its value from one to the other.
  let shown;

  function optionFor(name, root) {
    const schema = root.properties[name];
    const isRequired =
      root.required.includes(name) || (name === "class_column" && root.inputs.includes(name));
    const key = JSON.stringify([name, schema, isRequired]);
    if (!built.has(key)) {
      const isOwn = start.algorithm === root.properties.algorithm.const;
      const given = isOwn || !start.algorithm ? start[name] : undefined;
      const value = given ?? (isOwn && start.dataset ? undefined : firstValue(name, root, dataset));
      const control = option(name, schema, value, { root, dataset }, isRequired);
      Object.assign(control, { isRequired, isStated: value !== undefined, isUsers: given !== undefined });
      for (const event of ["input", "change"]) {
        control.element.addEventListener(event, () =>
          Object.assign(control, { isStated: true, isUsers: true }),
        );
      }
      built.set(key, control);
    }
    return built.get(key);
  }

  function show(root) {
    const applies = (name) =>
      !SET_ELSEWHERE.includes(name) &&
      !(dataset.kind === "distances" && stepFields(root, ...STEPS_FOR_TABLES).includes(name)) &&
      variants(root.properties[name], root).length > 0;
    const names = [...new Set([...root.own_fields, ...Object.keys(root.properties)])].filter(applies);
    shown = new Map(names.map((name) => [name, optionFor(name, root)]));

    const leading = [...root.main_fields, ...(root.inputs.includes("job") ? [] : MAIN_PREPARATION)];
    const isMain = (name) => shown.get(name).isRequired || leading.includes(name);
    const elements = (keep) => [...shown].filter(([name]) => keep(name)).map(([, { element }]) => element);
    fill(main, elements(isMain));
    fill(
      rest,
      elements((name) => !isMain(name)),
    );
  }

  /** Preselect `value` for a reason, or with no reason go back to the default. A user's own choice stands. */
  function suggest(name, value, reason) {
    const control = shown.get(name);
    const entry = Array.from(control?.input.options ?? []).find((each) => each.value === value);
    if (!entry || control.isUsers) return;
    control.isStated = Boolean(reason);
    control.input.value = reason ? value : control.input.querySelector("[selected]").value;
    control.element.querySelector(".suggestion")?.remove();
    if (reason) control.input.after(h("small.suggestion", `Preselected, as ${reason}.`));
  }

  function read() {
    const stated = [...shown].filter(([, control]) => control.isStated);
    return Object.fromEntries(stated.map(([name, control]) => [name, control.read()]));
  }
  return { element: [main, more], show, suggest, read };
}

function firstValue(name, root, dataset) {
  const counts = suggestedCounts(dataset);
  const { k, cut } = root.properties;
  const countFor = (schema) => (isSweepable(schema, root) ? counts : Math.min(3, dataset.n_rows));
  if (name === "k" && root.required.includes("k")) return countFor(k);
  if (name === "cut") return { k: countFor(variants(cut, root)[0].properties.k) };
}
