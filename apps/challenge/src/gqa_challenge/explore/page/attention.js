// Each branch's attention over the question's words and over its stream's rows, step by step.

import { go } from "./address.js";
import { byId, counted, fill, make, number, onChange, percent, quiet } from "./dom.js";
import { pointsAt } from "./photo.js";

const ROWS_SHOWN = 8;
const EVEN = 0.35; // the least weight that gets the full colour, so that even attention stays pale

const rowName = (row, index) => row.labels.join(" · ") || `region ${index + 1}`;
const stepCount = (branch) => Math.max(branch?.word_attention.length ?? 0, branch?.row_attention.length ?? 0);

// Every box of every match of a row, with the label that the row gives it.
function rowMarks(row, index) {
  const label = (place) => (row.boxes.length > 1 ? row.labels.at(place && -1) : row.labels.join(" "));
  const marks = [row.boxes, ...row.merged].flatMap((boxes) =>
    boxes.map((box, place) => [String(box), { box, label: label(place) || rowName(row, index) }]));
  return [...new Map(marks).values()];
}

// The sum of the weights on each box. A box takes its label from its strongest row.
function attentionMarks(rows, weights) {
  const sums = new Map();
  for (const index of [...weights.keys()].sort((a, b) => weights[b] - weights[a])) {
    for (const mark of rowMarks(rows[index], index)) {
      const key = String(mark.box);
      if (!sums.has(key)) sums.set(key, { ...mark, weight: 0 });
      sums.get(key).weight += weights[index];
    }
  }
  const most = Math.max(...[...sums.values()].map(({ weight }) => weight), 1e-9);
  return [...sums.values()].map(({ box, label, weight }) => ({ box, label, heat: weight / most, kind: "seen" }));
}

// A stream without attention has one step, which lights nothing.
export function attentionSteps({ streams, branches }) {
  // The first on show is the branch with rows that did most to put the answer above the next one.
  const lead = (name) => branches[name].logits[0] - (branches[name].logits[1] ?? 0);
  const ranked = Object.keys(branches).sort((a, b) => lead(b) - lead(a));
  const leader = ranked.find((name) => streams[name]?.length) ?? ranked[0];
  return [...new Set([...Object.keys(streams), ...Object.keys(branches)])].flatMap((name) => {
    const count = stepCount(branches[name]);
    return Array.from({ length: count || 1 }, (_, index) => {
      const rows = streams[name] ?? [];
      const weights = rows.length ? branches[name]?.row_attention[index] : undefined;
      const marks = () => (weights ? attentionMarks(rows, weights) : []);
      const legend = weights && rows[0].boxes.length ? { seen: `Attention: ${name}, step ${index + 1}` } : {};
      const last = index === Math.max(count - 1, 0);
      return { id: `${name}.${index + 1}`, stream: name, index, last, first: last && name === leader, rows, weights, marks, legend };
    });
  });
}

let open = null; // the step whose rows are listed; it stays while a program's step is on the photo

export const showAttention = onChange((reply, steps, current) => {
  const choices = steps.filter(({ stream }) => stream !== undefined);
  open = [current, open].find((step) => choices.includes(step)) ?? choices.find(({ first }) => first) ?? choices[0];
  byId("attention").hidden = !open;
  if (!open) return;
  const branch = reply.branches[open.stream];
  const own = steps.filter(({ stream }) => stream === open.stream);
  const tabs = steps.filter(({ last }) => last).map(({ id, stream }) => {
    const data = { key: stepCount(reply.branches[stream]) ? `tab ${stream}` : id };
    return make("button", { ariaPressed: stream === open.stream, data, onclick: () => go({ step: id }) }, stream);
  });
  fill(byId("attention"),
    make("div", { className: "title" }, make("h2", {}, "Attention"), make("div", { className: "tabs" }, ...tabs)),
    ...(stepCount(branch) ? own.map((step) => stepButton(reply, step, step === current)) : []),
    ...rowList(open),
    quiet(explanation(open, reply)));
});

function stepButton({ words, unseen_words, branches }, { id, stream, index }, pressed) {
  const weights = branches[stream].word_attention[index] ?? [];
  const spans = weights.map((weight, i) => {
    const className = unseen_words.includes(words[i]) ? "word unseen" : "word";
    const vars = { heat: weight / Math.max(...weights, EVEN) };
    return make("span", { className, title: percent(weight), vars }, words[i]);
  });
  return make("button", { className: "step", ariaPressed: pressed, data: { key: id }, onclick: () => go({ step: id }) },
    make("b", {}, `${index + 1}`), ...spans);
}

function rowList({ rows, weights, index }) {
  if (!rows.length) return [];
  const order = [...rows.keys()];
  if (weights) order.sort((a, b) => weights[b] - weights[a]);
  const line = (i) => {
    const matches = rows[i].merged.length + 1;
    return make("li", { className: "bar", vars: { share: weights?.[i] ?? 0 }, ...pointsAt(() => rowMarks(rows[i], i)) },
      make("span", {}, rowName(rows[i], i), matches > 1 && make("small", {}, ` ${matches} matches`)),
      weights && make("span", {}, percent(weights[i])));
  };
  const list = make("ul", { className: "rows" }, ...order.slice(0, ROWS_SHOWN).map(line));
  const showAll = ({ target }) => {
    list.append(...order.slice(ROWS_SHOWN).map(line));
    list.children[ROWS_SHOWN].focus();
    target.remove();
  };
  return [
    make("h3", {}, counted(rows.length, "row"), weights && `, by their weight in step ${index + 1}`),
    list,
    rows.length > ROWS_SHOWN && make("button", { className: "more", onclick: showAll }, `Show all ${number(rows.length)}`),
  ];
}

function explanation({ stream, rows, weights }, { streams, branches }) {
  if (!branches[stream]) return "This stream has no branch of its own. The reasoner reads its rows together with the other streams, and gives them no weights.";
  if (!streams[stream] && Object.keys(streams).length) return "This branch reads the rows of all streams, and gives no weights over them.";
  if (!rows.length) return "This branch has no rows, so it reads the question alone.";
  if (!weights) return "This reasoner gives no weights over its rows.";
  const merged = rows.some((row) => row.merged.length);
  return `In each step the weights of the words sum to 100%, and so do those of the rows.${
    merged ? " Equal rows are merged into one, so its weight lights all of its matches." : ""}`;
}
