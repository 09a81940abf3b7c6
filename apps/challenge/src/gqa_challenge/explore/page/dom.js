// The one way that elements are made. Strings become text nodes, so no data is ever read as HTML.

export const byId = (id) => document.getElementById(id);

// `vars` are CSS variables. A child that is false, null or empty is left out.
export function make(tag, { vars = {}, data = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  Object.assign(element.dataset, data);
  element.append(...children.filter(Boolean));
  return element;
}

// Replaces the content. The focus stays on the element with the same `data-key`.
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children.filter(Boolean));
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

// The same function, which does nothing while its arguments are those of the last call.
export function onChange(draw) {
  let last;
  return (...now) => {
    if (last?.every((value, i) => value === now[i])) return;
    last = now;
    draw(...now);
  };
}

export const quiet = (...text) => make("p", { className: "quiet" }, ...text);
export const note = (...text) => make("p", { className: "note" }, ...text);
export const loading = (text) => make("p", { className: "loading", role: "status" }, text);

export function failure({ error, retry }) {
  const text = error[0].toUpperCase() + error.slice(1) + (/[.?]$/.test(error) ? "" : ".");
  return make("p", { className: "failure", role: "alert" },
    text, retry && make("button", { onclick: retry }, "Try again"));
}

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}
