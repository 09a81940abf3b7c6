// The list of questions, with its filters and pages.

import { ANOTHER, FILTERS, address, go, link } from "./address.js";
import { byId, counted, failure, fill, loading, make, number, onChange } from "./dom.js";

const KINDS = ["structural", "semantic", "detailed"];
const TYPING_MS = 200;
const fields = byId("filter").elements;

let typing = null;
let page = null;
let keepFocus = false; // the focus returns to the list when its next page arrives

export function showList(list, at) {
  showPage(list);
  for (const field of FILTERS) {
    if (field === "program") fields.program.checked = Boolean(at.program);
    else if (field !== "search" || !typing) fields[field].value = at[field];
  }
  markChosen(list, at.upload ? "" : at.question);
}

export function focusChosen() {
  const chosen = byId("questions").querySelector("[aria-current=true]");
  keepFocus = !chosen;
  chosen?.focus();
}

const showPage = onChange((list) => {
  page = list.value?.page;
  byId("list").classList.toggle("absent", !list.value && !list.loading && !list.error);
  byId("previous").disabled = !page?.before;
  byId("next").disabled = !page?.after;
  fill(byId("questions"), ...(page?.entries ?? []).map(item));
  if (!page) return fill(byId("count"), list.loading && loading("Loading the questions"), list.error && failure(list));
  const { total, wrong, pages } = page;
  fill(byId("count"), total ? `${counted(total, "question")}, ${number(wrong)} wrong` : "No question matches");
  Object.assign(byId("page"), { value: page.number, max: pages });
  byId("pages").textContent = number(pages);
  showFacets(JSON.stringify(list.value.facets));
});

const showFacets = onChange((json) => {
  const { questions, programs, types } = JSON.parse(json);
  const partial = [];
  for (const kind of KINDS) {
    const counts = Object.entries(types[kind]);
    const options = counts.map(([type, count]) => new Option(`${type} (${number(count)})`, type));
    fields[kind].replaceChildren(fields[kind].options[0], ...options);
    fields[kind].disabled = !counts.length;
    const typed = counts.reduce((sum, [, count]) => sum + count, 0);
    if (typed < questions) partial.push(`${number(typed)} have a ${kind} type`);
  }
  if (programs < questions) partial.push(`${number(programs)} have a program`);
  fields.program.parentElement.hidden = programs === 0 || programs === questions;
  byId("coverage").textContent = partial.length ? `Of ${counted(questions, "question")}, ${partial.join(", ")}.` : "";
});

const markChosen = onChange((list, id) => {
  const links = [...byId("questions").querySelectorAll("a")];
  const chosen = links.find((each) => each.dataset.id === id);
  for (const each of links) {
    Object.assign(each, { ariaCurrent: each === chosen, tabIndex: each === (chosen ?? links[0]) ? 0 : -1 });
  }
  if (chosen?.checkVisibility()) chosen.scrollIntoView({ block: "nearest" });
  if (keepFocus && chosen) focusChosen();
});

function item({ id, question, answer, prediction }) {
  const outcome = prediction === answer
    ? [make("span", { className: "right" }, `✓ ${prediction}`)]
    : [make("span", { className: "wrong" }, `✗ ${prediction}`), ` true: ${answer}`];
  return make("li", {},
    make("a", { ...link({ ...ANOTHER, question: id }), data: { id } }, question, make("small", {}, ...outcome)));
}

function applyFilters() {
  clearTimeout(typing);
  typing = null;
  const values = Object.fromEntries(FILTERS.map((field) => [field, fields[field].value]));
  values.program = fields.program.checked ? "1" : "";
  // One search is one entry of the history, however many pauses it is typed with.
  const { search } = address();
  go({ ...ANOTHER, ...values }, { replace: Boolean(search && values.search && search !== values.search) });
}

byId("filter").oninput = ({ target }) => {
  if (target !== fields.search) return applyFilters();
  clearTimeout(typing);
  typing = setTimeout(applyFilters, TYPING_MS);
};
byId("filter").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => go({ ...ANOTHER, page: page.number - 1 });
byId("next").onclick = () => go({ ...ANOTHER, page: page.number + 1 });
byId("page").onchange = ({ target }) => go({ ...ANOTHER, page: Math.trunc(target.valueAsNumber) || 1 });
byId("questions").onclick = () => byId("list").togglePopover(false);
byId("list").ontoggle = ({ newState }) => newState === "open" && focusChosen();
