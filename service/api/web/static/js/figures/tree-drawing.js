// A dendrogram with a slider across it. It is plain SVG, as plotly's shapes cannot be moved by keyboard.

import { fill, svg } from "../core/dom.js";
import { number, shortened } from "../core/format.js";

const [TOP, HEIGHT, LEFT, RIGHT] = [16, 300, 70, 4];
const HANDLE_WIDTH = 48;
const LEAST_SPACING = 7;
const LONGEST_LABEL = 22;
const KEY_STEPS = {
  ArrowDown: 1,
  ArrowRight: 1,
  ArrowUp: -1,
  ArrowLeft: -1,
  PageDown: 5,
  PageUp: -5,
  Home: -Infinity,
  End: Infinity,
};

/** `onDrag` gets a height, and `onStep` a change in the number of clusters. */
export function drawTree({ title, tree, leaves }, ceiling, available, onDrag, onStep) {
  const nLeaves = leaves.sizes.length;
  const spacing = Math.max(LEAST_SPACING, (available - LEFT - RIGHT) / nLeaves);
  const [width, fontSize] = [Math.floor(LEFT + RIGHT + spacing * nLeaves), Math.min(12, 1.1 * spacing)];
  const [toX, toY] = [
    (leaf) => LEFT + (leaf + 0.5) * spacing,
    (height) => TOP + HEIGHT * (1 - height / ceiling),
  ];
  const names = leaves.labels.map((label) => shortened(label, LONGEST_LABEL));
  const longest = 0.6 * fontSize * Math.max(...names.map((name) => name.length));
  const isUpright = 1.3 * longest < spacing;
  const depth = 24 + (isUpright ? fontSize : longest);

  const links = tree.x.map((xs, at) =>
    svg("polyline", { points: xs.map((x, corner) => [toX(x), toY(tree.y[at][corner])]).join(" ") }),
  );
  const feet = names.map((_, leaf) =>
    svg("rect", { x: toX(leaf - 0.5), y: toY(0) + 3, width: spacing + 0.5, height: 6 }),
  );
  const labels = names.map((name, leaf) =>
    svg(
      isUpright ? "text.leaf.upright" : "text.leaf",
      {
        transform: `translate(${toX(leaf)} ${toY(0) + 14}) ${isUpright ? "translate(0 8)" : "rotate(-90)"}`,
        "font-size": fontSize,
      },
      name,
      svg("title", leaves.labels[leaf]),
    ),
  );
  const scale = roundSteps(ceiling).map((height) => [
    svg("line.rule", { x1: LEFT, x2: width, y1: toY(height), y2: toY(height) }),
    svg("text.tick", { x: LEFT - 6, y: toY(height) }, number(height)),
  ]);
  const axis = svg("text.axis", { transform: `translate(11 ${TOP + HEIGHT / 2}) rotate(-90)` }, tree.axis);

  const caption = svg("text", { x: LEFT - HANDLE_WIDTH / 2 });
  const slider = {
    role: "slider",
    tabindex: 0,
    "aria-label": "The tree's cut",
    "aria-valuemin": 1,
    "aria-valuemax": nLeaves,
  };
  const cut = svg(
    "g.cut",
    {
      ...slider,
      onpointerdown: ({ pointerId }) => cut.setPointerCapture(pointerId),
      onpointermove,
      onkeydown,
    },
    svg("rect.grip", { x: LEFT, y: -16, width: width - LEFT, height: 32 }),
    svg("line", { x1: LEFT, x2: width }),
    svg("rect.handle", { x: LEFT - HANDLE_WIDTH, y: -13, width: HANDLE_WIDTH, height: 26, rx: 13 }),
    caption,
  );
  function onpointermove({ pointerId, clientY }) {
    if (!cut.hasPointerCapture(pointerId)) return;
    const share = 1 - (clientY - element.getBoundingClientRect().top - TOP) / HEIGHT;
    onDrag(ceiling * Math.max(0, Math.min(1, share)));
  }
  function onkeydown(event) {
    if (!(event.key in KEY_STEPS)) return;
    event.preventDefault();
    onStep(KEY_STEPS[event.key]);
  }
  function placeCut(height, k, label) {
    cut.setAttribute("transform", `translate(0 ${toY(height)})`);
    Object.assign(cut, { ariaValueNow: k, ariaValueText: label });
    fill(caption, `↕ ${k}`);
  }

  const picture = svg("g", { role: "img", "aria-label": title }, scale, axis, links, feet, labels);
  const element = svg("svg", { width, height: toY(0) + depth }, picture, cut);
  return { element, links, feet, placeCut };
}

/** A few round heights from 0 up to `ceiling`. */
function roundSteps(ceiling) {
  const power = 10 ** Math.floor(Math.log10(ceiling / 4));
  const step = power * [1, 2, 5, 10].find((each) => ceiling / (power * each) <= 6 || each === 10);
  return Array.from({ length: Math.floor(ceiling / step) + 1 }, (_, at) => at * step);
}
