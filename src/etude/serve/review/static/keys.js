// Conveniences only. Every page works without them.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea, select")) return;
  if (event.key === "/") {
    const search = document.querySelector("input[type=search]");
    if (!search) return;
    event.preventDefault();
    search.focus();
    search.select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("a.row")];
    const side = event.key === "j" ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    const beyond = rows.filter((row) => event.target.compareDocumentPosition(row) & side);
    beyond.at(event.key === "j" ? 0 : -1)?.focus();
  }
});

const editor = document.querySelector("form.editor");
if (editor) {
  let isUnsaved = "unsaved" in editor.dataset;
  editor.addEventListener("input", () => (isUnsaved = true));
  editor.addEventListener("submit", () => (isUnsaved = false));
  window.addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());

  // An editor has no line numbers, so the cursor goes to where the JSON is broken.
  const cause = document.querySelector("[role=alert]")?.textContent ?? "";
  const [, path, at] = cause.match(/(\w+\.json) is not valid JSON.*\(char (\d+)\)/) ?? [];
  const file = editor.elements[`file:${path}`];
  file?.setSelectionRange(+at, +at);
  file?.focus();

  // A field's message names its key, in brackets.
  const field = editor.elements[`field:${cause.match(/\((\S+)\): “/)?.[1]}`];
  field?.setAttribute("aria-invalid", "true");
  field?.focus();
}

// A second click would be refused as a decision on an old version.
for (const form of document.querySelectorAll("form[method=post]")) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
  });
  window.addEventListener("pageshow", () => (form.ariaBusy = null));
}
