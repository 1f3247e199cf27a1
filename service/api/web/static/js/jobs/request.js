// A request as curl or Python. Both take the token from the environment, and never show it.

import { h } from "../core/dom.js";
import { link } from "../core/router.js";
import { openDialog } from "../widgets/dialog.js";
import { copyable } from "../widgets/inputs.js";
import { tabs } from "../widgets/layout.js";

export function showRequest(spec) {
  const writers = { python: asPython, curl: asCurl };
  const labels = { python: "Python", curl: "curl" };
  const given = JSON.parse(JSON.stringify(spec));
  openDialog(
    "The request as code",
    tabs("Language", labels, "python", (key) => copyable(writers[key](given), `the ${labels[key]} code`)),
    h(
      "small",
      "Set ",
      h("code", "JULEI_TOKEN"),
      " to one of ",
      h("a", { href: link(["account"]) }, "your tokens"),
      " first.",
    ),
  );
}

const absolute = (address) => new URL(address, location.href).href;

function asCurl(spec) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const fields = Object.entries(spec).map(([name, value]) => `  ${json(name)}: ${json(value)}`);
  // The body goes through a pipe, as the system limits the length of a program's argument.
  return [
    `printf %s ${quoted(`{\n${fields.join(",\n")}\n}`)} |`,
    `curl ${quoted(absolute("v1/jobs"))} --json @- \\`,
    `  -H "Authorization: Bearer $JULEI_TOKEN" -H 'Prefer: wait=60'`,
  ].join("\n");
}

function asPython({ dataset, algorithm, ...fields }) {
  const named = Object.entries(fields).map(([name, value]) => `${name}=${python(value)}`);
  const lines = [python(dataset), python(algorithm), ...named].map((argument) => `    ${argument},`);
  const client = `julei.Client(${python(absolute(".").replace(/\/$/, ""))})`;
  return ["import julei", "", `job = ${client}.run(`, ...lines, ")"].join("\n");
}

function python(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (typeof value !== "object") return json(value);
  return `{${Object.entries(value)
    .map(([key, each]) => `${json(key)}: ${python(each)}`)
    .join(", ")}}`;
}

/** JSON, with escapes also for the characters that a terminal obeys or that reorder what is shown. */
function json(value) {
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, escaped);
}
