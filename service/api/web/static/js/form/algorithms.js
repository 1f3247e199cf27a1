// Choosing an algorithm. The commonest are cards, and every other one that the server lists is in a menu.

import { fill, h, newId } from "../core/dom.js";
import { algorithmName } from "../core/wording.js";
import { prose } from "../widgets/feedback.js";
import { select } from "../widgets/inputs.js";

const FEATURED = {
  kmeans: "Round clusters, at any size",
  hierarchical: "A tree that you can cut anywhere",
  gmm: "Stretched or overlapping clusters",
  kmedoids: "Outliers, or mixed types",
  hdbscan: "Any shape, with noise",
  dbscan: "Any shape, at one density",
};

export function algorithmPicker(schemas, first, onChoose) {
  const name = newId();
  const [featured, others] = [
    Object.keys(FEATURED),
    Object.keys(schemas).filter((key) => !(key in FEATURED)),
  ];
  const radios = featured
    .filter((key) => key in schemas)
    .map((value) => h("input", { type: "radio", name, value, onchange: () => choose(value) }));
  const choices = [
    ["", "Classifiers, scores and other methods…"],
    ...others.map((key) => [key, algorithmName(key)]),
  ];
  const menu = select(choices, "", {
    "aria-label": "Other methods",
    onchange: () => choose(menu.value || radios[0].value),
  });
  const about = h("small");

  function choose(algorithm) {
    for (const radio of radios) radio.checked = radio.value === algorithm;
    menu.value = others.includes(algorithm) ? algorithm : "";
    fill(about, prose(schemas[algorithm].description));
    onChoose(algorithm);
  }
  choose(first in schemas ? first : radios[0].value);
  const cards = radios.map((radio) =>
    h("label.choice", radio, h("strong", algorithmName(radio.value)), h("small", FEATURED[radio.value])),
  );
  return h(
    "div.stack.tight",
    h("div.choices", { role: "radiogroup", "aria-label": "Method" }, cards),
    menu,
    about,
  );
}
