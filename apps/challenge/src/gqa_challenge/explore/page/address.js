// All that the page shows is named in its address, so links, reload and Back work.

export const FILTERS = ["search", "outcome", "structural", "semantic", "detailed", "program"];
const FIELDS = ["run", "split", ...FILTERS, "page", "question", "upload", "ask", "step", "boxes", "zoom"];

// What is dropped when the page moves to another question.
export const ANOTHER = { page: "", question: "", upload: "", ask: "", step: "", zoom: "" };

let listener = () => {};

export function address() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(FIELDS.map((field) => [field, query.get(field) ?? ""]));
}

export function href(changes) {
  const fields = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  return `?${new URLSearchParams(fields)}`;
}

export function go(changes, { replace = false } = {}) {
  const target = href(changes);
  if (target !== location.search) history[replace ? "replaceState" : "pushState"](null, "", target);
  listener();
}

// The properties of a link that is followed without loading the page, unless it opens in a new tab.
export function link(changes) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(changes);
  };
  return { href: href(changes), onclick };
}

export function onAddress(call) {
  listener = call;
  addEventListener("popstate", call);
}
