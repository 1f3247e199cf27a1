// How a file was read, and reading it again another way.

import { call, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { go, link } from "../core/router.js";
import { announce, attempt, problem } from "../widgets/feedback.js";
import { button, field } from "../widgets/inputs.js";
import { describeOption, proposedOptions, readerFields } from "./reader-options.js";
import { upload, uploads } from "./upload.js";

/** Upload a file and open it. A refusal shows in `status`, with the options that may settle it. */
export async function openFile(file, options, status, signal, onRead) {
  try {
    const dataset = await upload(file, options, status);
    await onRead?.();
    if (signal.aborted) announce(`${file.name} is now among your datasets.`);
    else go(link(["datasets", dataset.id]));
  } catch (error) {
    if (signal.aborted && error.name !== "AbortError")
      announce(`${file.name} was not read. ${error.message}`);
    const retry = (chosen) => openFile(file, chosen, status, signal, onRead);
    const mayHelp = error.status === 422 && error.code !== "unsupported_format";
    fill(status, h("div.stack", problem(error), mayHelp && secondTry(file, options, error, retry)));
  }
}

function secondTry(file, options, error, retry) {
  const proposals = proposedOptions(error.message).map(([name, value]) =>
    button(describeOption(name, value).join(": "), () => retry({ ...options, [name]: value }), {
      class: "primary",
    }),
  );
  const fields = readerFields(file.name, options);
  const onsubmit = attempt(h("div"), () => retry(fields.read()));
  const form = h("form.stack", { onsubmit }, fields.element, h("div", h("button", "Read it again")));
  return [
    h("div.row", proposals),
    h("details", { open: proposals.length === 0 }, h("summary", `Say how to read ${file.name}`), form),
  ];
}

export function readingSummary({ read }) {
  const choices = Object.entries(read).filter(([name, value]) => value != null || name === "header_row");
  return h(
    "dl.chips",
    choices.map(([name, value]) => {
      const [label, text] = describeOption(name, value);
      return h("div", h("dt", label), h("dd", text));
    }),
  );
}

export function correction(dataset, signal) {
  const earlier = uploads.get(dataset.id);
  const fields = readerFields(dataset.name, earlier?.options ?? {}, dataset.columns);
  const chooser = h("input", { type: "file", required: true });
  const replace = h("input", { type: "checkbox", checked: Boolean(earlier && !earlier.hasJobs) });
  const status = h("div");

  const dropEarlier = () =>
    replace.checked &&
    call("DELETE", path("datasets", dataset.id)).catch((error) =>
      announce(`Both are kept. ${error.message}`),
    );
  const readAgain = () =>
    openFile(earlier?.file ?? chooser.files[0], fields.read(), status, signal, dropEarlier);
  const form = h(
    "form.stack",
    { onsubmit: attempt(h("div"), readAgain) },
    fields.element,
    !earlier &&
      field("The file", chooser, "The server keeps the table and not the file, so choose it once more."),
    field("Delete this reading afterwards", replace, "Its jobs would lose their tables and figures."),
    h("div", h("button", "Read it again")),
  );
  return h("details", h("summary", "Not right? Read the file another way"), h("div.stack", form, status));
}
