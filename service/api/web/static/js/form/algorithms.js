// Choosing an algorithm. The featured ones are cards, and the others are in a menu.

import { algorithmTitle, schemas } from "../core/algorithms.js";
import { fill, h, newId } from "../core/dom.js";
import { prose } from "../widgets/feedback.js";
import { select } from "../widgets/inputs.js";

export function algorithmPicker(algorithms, first, onChoose) {
  const name = newId();
  const others = algorithms.filter((key) => !schemas[key].featured);
  const radios = algorithms
    .filter((key) => schemas[key].featured)
    .map((value) => h("input", { type: "radio", name, value, onchange: () => choose(value) }));
  const choices = [
    ["", "Classifiers, scores and other methods…"],
    ...others.map((key) => [key, algorithmTitle(key)]),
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
  choose(algorithms.includes(first) ? first : radios[0].value);
  const cards = radios.map((radio) => {
    const { title, purpose } = schemas[radio.value];
    return h("label.choice", radio, h("strong", title), h("small", purpose));
  });
  return h(
    "div.stack.tight",
    h("div.choices", { role: "radiogroup", "aria-label": "Method" }, cards),
    menu,
    about,
  );
}
