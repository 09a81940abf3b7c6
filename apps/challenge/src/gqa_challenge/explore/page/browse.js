// The list of questions, its filters, and the requests that they make.

import { byId, make } from "./dom.js";
import { showView } from "./view.js";

let listed = { entries: [], number: 1, pages: 1 };
let chosen = null;
const newest = {};

function complain(message) {
  Object.assign(byId("error"), { textContent: message, hidden: !message });
}

// Gives null after a failure, or when a later request to the same route has overtaken this one.
async function get(route, query = {}) {
  const ticket = (newest[route] = {});
  let body;
  try {
    const response = await fetch(`api/${route}?${new URLSearchParams(query)}`);
    const refusal = { error: `The server refused the request (${response.status}).` };
    body = await response.json().catch(() => refusal);
    if (!response.ok) body = { error: body.error ?? refusal.error };
  } catch {
    body = { error: "The server does not answer. Start gqa explore again." };
  }
  if (newest[route] !== ticket) return null;
  complain(body.error ?? "");
  return body.error ? null : body;
}

async function ask(question) {
  const entry = chosen;
  const view = await get("ask", { image: entry.image, question });
  if (view) showView(view, question === entry.question ? entry : null);
  // After a failure, an earlier question's answer must not stand under this one.
  byId("view").hidden = !view && (byId("view").hidden || !byId("error").hidden);
}

function choose(entry) {
  chosen = entry;
  byId("question").value = entry.question;
  mark()?.scrollIntoView({ block: "nearest" });
  ask(entry.question);
}

function mark() {
  const buttons = [...byId("questions").querySelectorAll("button")];
  buttons.forEach((button, i) => (button.ariaCurrent = listed.entries[i].id === chosen?.id));
  return buttons.find((button) => button.ariaCurrent === "true");
}

function item(entry) {
  const right = entry.prediction === entry.answer;
  const outcome = right
    ? [make("span", { className: "right" }, `✓ ${entry.prediction}`)]
    : [make("span", { className: "wrong" }, `✗ ${entry.prediction}`), ` true: ${entry.answer}`];
  const text = [make("span", {}, entry.question), make("small", {}, ...outcome)];
  return make("li", {}, make("button", { onclick: () => choose(entry) }, ...text));
}

async function list(page, pick = 0) {
  const filter = Object.fromEntries(new FormData(byId("filter")));
  const found = await get("questions", { ...filter, page });
  if (!found) return;
  listed = found;
  const { entries, number, pages, total, wrong } = found;
  byId("count").textContent = total
    ? `${total.toLocaleString("en")} question${total > 1 ? "s" : ""}, ${wrong.toLocaleString("en")} wrong`
    : "No question matches";
  byId("questions").replaceChildren(...entries.map(item));
  Object.assign(byId("page"), { value: number, max: pages });
  byId("pages").textContent = pages.toLocaleString("en");
  byId("previous").disabled = number === 1;
  byId("next").disabled = number === pages;
  if (total) choose(entries.at(pick));
}

function step(event) {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by || event.target.closest("input, select, main")) return;
  event.preventDefault();
  const entry = listed.entries[listed.entries.findIndex(({ id }) => id === chosen?.id) + by];
  const page = listed.number + by;
  if (entry) choose(entry);
  else if (page >= 1 && page <= listed.pages) list(page, by > 0 ? 0 : -1);
}

function introduce({ name, setting, toy, split, score, types }) {
  document.title = `${name} · gqa explore`;
  byId("name").textContent = name;
  byId("setting").textContent = setting;
  const kind = toy ? "Toy score" : "Accuracy";
  byId("score").textContent = `${kind} ${score.accuracy.toFixed(2)}% on ${split}`;
  if (toy) byId("score").title = "Measured on the toy world. It says nothing about GQA.";
  for (const [kind, counts] of Object.entries(types)) {
    const menu = byId("filter").elements[kind];
    menu.append(...Object.keys(counts).map((type) => new Option(type, type)));
    menu.disabled = menu.length === 1;
    if (menu.disabled) menu.title = "These questions have no types.";
  }
}

byId("filter").oninput = () => list(1);
byId("filter").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => list(listed.number - 1);
byId("next").onclick = () => list(listed.number + 1);
byId("page").onchange = ({ target }) => list(Math.trunc(target.valueAsNumber) || 1);
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  if (chosen) ask(byId("question").value);
};
document.onkeydown = step;

const run = await get("run");
if (run) {
  introduce(run);
  list(1);
}
