// The options that override how a file is read, in the words of someone who is looking at that file.

import { h } from "../core/dom.js";
import { fieldName } from "../core/wording.js";
import { field, select } from "../widgets/inputs.js";

const TEXT = /\.(csv|tsv|tab|txt|dat|data)(\.gz)?$/i;
const WORKBOOK = /\.(xls[xm]?|ods)(\.gz)?$/i;
const HEADER_LINES = Array.from({ length: 200 }, (_, line) => [String(line), `On line ${line + 1}`]);

// `files` are those that an option applies to. One without `choices` is typed in.
const OPTIONS = {
  sheet: { files: [WORKBOOK] },
  variable: { files: [/\.(npz|mat)(\.gz)?$/i] },
  header_row: { files: [TEXT, WORKBOOK], choices: [["none", "None"], ...HEADER_LINES] },
  delimiter: {
    files: [TEXT],
    choices: [
      [",", "Comma"],
      [";", "Semicolon"],
      ["tab", "Tab"],
      ["|", "Bar"],
      ["space", "Spaces"],
    ],
  },
  decimal: {
    files: [TEXT, WORKBOOK],
    choices: [
      [".", "Point (1.5)"],
      [",", "Comma (1,5)"],
    ],
  },
  encoding: { files: [TEXT] },
  name_column: {},
  na_values: { placeholder: "Such as NA,-9999" },
  kind: {
    choices: [
      ["table", "A table of measurements"],
      ["distances", "A matrix of distances"],
    ],
  },
};
const AUTOMATIC = "\0"; // An empty `name_column` has a meaning of its own.
const MOST_NAME_CHOICES = 200;

/** One option and its value, as `[label, text]`. */
export function describeOption(name, value) {
  const given = { "\t": "tab", " ": "space", "  ": "space" }[value] ?? String(value ?? "none");
  const choice = OPTIONS[name]?.choices?.find(([key]) => key === given);
  return [fieldName(name), choice?.[1] ?? given];
}

/** The `[name, value]` pairs that a refusal proposes, as in "Pass header_row=2 or header_row=none." */
export function proposedOptions(message) {
  const pairs = message.matchAll(/\b(header_row|delimiter|decimal|kind)=(%3B|\w+|\S)/g);
  return Array.from(pairs, ([, name, value]) => [name, value.replace("%3B", ";")]);
}

/** The fields for this file, and `read()` for what they hold. `columns` are known once it has been read. */
export function readerFields(filename, given, columns) {
  const inputs = new Map();
  for (const [name, { files, choices, placeholder = "Automatic" }] of Object.entries(OPTIONS)) {
    if (files && !files.some((pattern) => pattern.test(filename))) continue;
    const listed = name === "name_column" && columns ? nameChoices(columns) : choices;
    const typed = { type: "text", value: given[name], placeholder };
    inputs.set(name, listed ? select([[AUTOMATIC, "Automatic"], ...listed], given[name]) : h("input", typed));
  }
  const isGiven = (input) => input.value !== (input.type === "text" ? "" : AUTOMATIC);
  return {
    element: h(
      "div.fields",
      Array.from(inputs, ([name, input]) => field(fieldName(name), input)),
    ),
    read: () =>
      Object.fromEntries([...inputs].filter(([, it]) => isGiven(it)).map(([name, it]) => [name, it.value])),
  };
}

const nameChoices = (columns) => [
  ["", "None"],
  ...columns.slice(0, MOST_NAME_CHOICES).map(({ name }) => [name, name]),
];
