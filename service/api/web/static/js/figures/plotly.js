// Loading plotly.js when a figure first needs it, and drawing in the page's colours.

import { unreachable } from "../core/api.js";
import { h } from "../core/dom.js";
import { clusterName } from "../core/wording.js";

const CONFIG = {
  displaylogo: false,
  // The downloads under a figure come from the server, and are better than a screenshot.
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
};
const darkness = matchMedia("(prefers-color-scheme: dark)");
let library;

/** Plotly reads some HTML in every label and hover, links included. All of users' text passes through here. */
export const plain = (text) =>
  String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const titled = (text) => ({ title: { text: plain(text), standoff: 10 } });

export const colorScale = ({ colors }) => colors.map((color, at) => [at / (colors.length - 1), color]);

export const colorBar = ({ label }) => ({
  title: { text: plain(label), side: "right", font: { size: 12 } },
  thickness: 12,
  outlinewidth: 0,
  len: 0.7,
});

// Plotly sets a few style attributes, which the content security policy refuses. The CSSOM is allowed.
SVGElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};

export const groupName = ({ name, cluster }) => (name === String(cluster) ? clusterName(cluster) : name);

export function loadPlotly() {
  return (library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = undefined;
      reject(unreachable());
    };
    document.head.append(
      h("script", { src: "assets/plotly.js", onload: () => resolve(window.Plotly), onerror }),
    );
  }));
}

/** An element that shows `describe(theme)`, a `{data, layout}`, from when it has a size until `signal` aborts. */
export function chart(Plotly, label, describe, signal, leastHeight = 0) {
  const style = { "min-height": `${leastHeight}px` };
  const element = h("div.chart", { role: "img", "aria-label": label, style });
  function draw() {
    if (!element.clientWidth) return;
    const theme = currentTheme(element);
    const { data, layout } = describe(theme);
    const size = { width: element.clientWidth, height: element.clientHeight };
    const config = layout.scene ? { ...CONFIG, modeBarButtons: [["resetCameraDefault3d"]] } : CONFIG;
    Plotly.react(
      element,
      data,
      { template: { layout: frame(theme) }, uirevision: true, ...size, ...layout },
      config,
    );
  }
  const observer = new ResizeObserver(draw);
  observer.observe(element);
  darkness.addEventListener("change", draw, { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    Plotly.purge(element);
  });
  return element;
}

function currentTheme(element) {
  const style = getComputedStyle(element);
  const [ink, muted, line, surface, accent] = ["ink", "muted", "line", "surface", "accent"].map((name) =>
    style.getPropertyValue(`--${name}`),
  );
  return {
    ink,
    muted,
    line,
    surface,
    accent,
    font: style.fontFamily,
    isDark: darkness.matches,
    isNarrow: element.clientWidth < 600,
  };
}

function frame({ ink, muted, line, surface, accent, font, isNarrow }) {
  const ruled = { gridcolor: line, linecolor: line, zeroline: false, tickfont: { color: muted, size: 11 } };
  const axis = { ...ruled, automargin: true };
  return {
    font: { family: font, color: ink, size: 13 },
    paper_bgcolor: surface,
    plot_bgcolor: surface,
    margin: { t: 28, r: 12, b: 12, l: 12 },
    hovermode: "closest",
    hoverlabel: { bgcolor: surface, bordercolor: muted, font: { family: font, color: ink } },
    legend: { itemsizing: "constant", ...(isNarrow && { orientation: "h", yref: "container", y: 0 }) },
    modebar: { bgcolor: surface, color: muted, activecolor: accent },
    xaxis: axis,
    yaxis: axis,
    scene: { xaxis: ruled, yaxis: ruled, zaxis: ruled },
  };
}
