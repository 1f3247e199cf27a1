// The figures that are lines: the silhouette, the sweep over k, and the k-distance curve.

import { number, shortened } from "../core/format.js";
import { groupName, plain, titled } from "./plotly.js";

const MOST_TICKS = 16;

const dashed = (color) => ({ type: "line", line: { color, width: 1.5, dash: "dash" } });
const vertical = (x, color, xref = "x") => ({
  ...dashed(color),
  xref,
  x0: x,
  x1: x,
  yref: "paper",
  y0: 0,
  y1: 1,
});

export function silhouette(figure, theme) {
  const gap = figure.groups.reduce((sum, { size }) => sum + size, 0) / (8 * figure.groups.length);
  const middles = [];
  let top = 0;
  const data = figure.groups.map((group) => {
    const { color, size, widths, names, rows } = group;
    const [start, step] = [top, size / widths.length];
    middles.push(start + size / 2);
    top += size + gap;
    const label = (at) =>
      `<b>${plain(shortened(names?.[at] ?? `Row ${rows[at]}`, 80))}</b><br>${plain(groupName(group))}: ${number(widths[at])}`;
    return {
      x: [...widths, widths.at(-1)],
      y: [...widths.map((_, at) => start + at * step), start + size],
      text: [...widths.keys(), widths.length - 1].map(label),
      hoverinfo: "text",
      mode: "lines",
      line: { color, width: 0, shape: "vh" },
      fill: "tozerox",
      fillcolor: color,
    };
  });
  const ticktext = figure.groups.map(
    (group) => `${plain(shortened(groupName(group), 24))}<br>mean ${group.mean.toFixed(2)}`,
  );
  const ticks = middles.length <= MOST_TICKS ? { tickvals: middles, ticktext } : { visible: false };
  const mean = {
    x: figure.mean,
    y: 1,
    yref: "paper",
    yanchor: "bottom",
    text: `mean ${figure.mean.toFixed(2)}`,
    showarrow: false,
  };
  return {
    data,
    layout: {
      showlegend: false,
      hovermode: "y",
      xaxis: titled(figure.axis),
      yaxis: { ...ticks, autorange: "reversed", showgrid: false },
      shapes: [vertical(figure.mean, theme.ink)],
      annotations: [mean],
    },
  };
}

/** One panel for each score, sharing the axis of k. */
export function sweep({ k, chosen, curves }, theme) {
  const suffix = (at) => (at ? at + 1 : "");
  const above = {
    x: 0,
    xref: "paper",
    xanchor: "left",
    y: 1,
    yanchor: "bottom",
    bgcolor: theme.surface,
    showarrow: false,
  };
  const data = curves.map(({ values }, at) => ({
    x: k,
    y: values,
    yaxis: `y${suffix(at)}`,
    mode: "lines+markers",
    line: { color: theme.accent },
    marker: { size: k.map((each) => (each === chosen ? 13 : 7)), opacity: 1 },
    text: values.map((value, place) => `k = ${k[place]}: ${number(value)}`),
    hoverinfo: "text",
  }));
  return {
    data,
    layout: {
      showlegend: false,
      grid: { rows: curves.length, columns: 1, ygap: 0.3 },
      xaxis: {
        ...titled(`Number of clusters (${chosen} was chosen)`),
        tickvals: k.length <= MOST_TICKS ? k : undefined,
      },
      shapes: [vertical(chosen, theme.muted)],
      annotations: curves.map(({ axis }, at) => ({
        ...above,
        yref: `y${suffix(at)} domain`,
        text: plain(axis),
      })),
    },
  };
}

export function kDistance({ axes, ranks, distances, eps }, theme) {
  const label = {
    x: 0,
    xref: "paper",
    xanchor: "left",
    y: eps,
    yanchor: "bottom",
    text: `eps = ${number(eps)}`,
    showarrow: false,
  };
  return {
    data: [{ x: ranks, y: distances, mode: "lines", line: { color: theme.accent }, hoverinfo: "y" }],
    layout: {
      hovermode: "x",
      xaxis: titled(axes[0]),
      yaxis: titled(axes[1]),
      shapes: [{ ...dashed(theme.ink), xref: "paper", x0: 0, x1: 1, y0: eps, y1: eps }],
      annotations: [label],
    },
  };
}
