// The one way that elements are made. Strings become text nodes, so no data is ever read as HTML.

export const byId = (id) => document.getElementById(id);

export function make(tag, { vars = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  element.append(...children);
  return element;
}

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
