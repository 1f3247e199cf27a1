// Building elements. Strings always become text nodes, never markup, so users' text stays text.

/** `h("a.button", {href}, "Open")`. An `on…` attribute is a listener; null and false are left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

/** Replace an element's children. Lists are flattened; null, undefined and false are skipped. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (isShown(child)) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** `fill` for a part that is drawn again while it may be in use: the focus and the scrolling stay in place. */
export function refill(element, ...children) {
  const stops = () => [...element.querySelectorAll("a, button, [tabindex]")];
  const focused = stops().indexOf(document.activeElement);
  const scrolled = stops().map((stop) => stop.scrollLeft);
  fill(element, children);
  for (const [at, stop] of stops().entries()) stop.scrollLeft = scrolled[at] ?? 0;
  stops()[focused]?.focus({ preventScroll: true });
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;

const isShown = (value) => value != null && value !== false;

function build(element, classes, content) {
  element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (!isShown(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy refuses a style attribute, but allows the CSSOM.
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, content);
}
