// One reply: the image, the answers with every branch's vote, and each step's attention.

import { byId, make, percent } from "./dom.js";

const stepsOf = (branch) => Math.max(branch.word_attention.length, branch.row_attention.length);
const rowName = (row, index) => row.labels.join(" · ") || `region ${index + 1}`;
// The floor keeps attention that is spread evenly pale.
const heat = (weights, index) => ({ heat: weights[index] / Math.max(...weights, 0.35) });

// `entry` is the val question that was asked, or null for a typed one.
export function showView(view, entry) {
  const { reply } = view;
  const [width, height] = view.size;
  const photo = byId("photo");
  const shape = (ratio) => byId("stage").style.setProperty("--ratio", ratio);
  shape(width / height);
  photo.hidden = !view.has_photo;
  photo.onload = () => shape(photo.naturalWidth / photo.naturalHeight);
  if (view.has_photo) photo.src = `api/photo?${new URLSearchParams({ image: reply.image })}`;
  showVerdict(reply, entry);
  showVotes(reply);

  // The image starts on the branch that did most to put the answer above the next one.
  const lead = ({ logits }) => logits[0] - (logits[1] ?? 0);
  const [[name, branch]] = Object.entries(reply.branches).sort((a, b) => lead(b[1]) - lead(a[1]));
  const names = new Set([...Object.keys(reply.streams), ...Object.keys(reply.branches)]);
  byId("streams").replaceChildren(...[...names].map((name) => streamCard(view, name)));
  focus(view, name, stepsOf(branch) - 1);
}

function showVerdict(reply, entry) {
  const best = reply.answers[0].text;
  const truth = [];
  if (entry?.answer === best) truth.push(make("span", { className: "right" }, "✓ right"));
  else if (entry) truth.push(make("span", { className: "wrong" }, `✗ true answer: ${entry.answer}`));
  byId("verdict").replaceChildren(make("strong", {}, best), ...truth);
  const origin = entry ? [`Question ${entry.id}`, entry.structural, entry.semantic] : ["Your question"];
  byId("origin").textContent = [...origin, `image ${reply.image}`].filter(Boolean).join(" · ");
  const notes = [
    reply.unseen_words.length && `Words this run never saw: ${reply.unseen_words.join(", ")}`,
    reply.unseen_labels.length && `Labels with words it never saw: ${reply.unseen_labels.join(", ")}`,
    entry && entry.prediction !== best &&
      `The run's saved answer is “${entry.prediction}”: this is a near tie, or the data has changed.`,
  ];
  const paragraphs = notes.filter(Boolean).map((note) => make("p", { className: "note" }, note));
  byId("notes").replaceChildren(...paragraphs);
}

function showVotes({ answers, branches }) {
  const columns = Object.entries(branches).map(([name, { logits }]) => [name, logits]);
  columns.push(["prior", answers.map(({ prior }) => prior)]);
  // Only differences between answers decide, so a column is shaded from its own lowest value.
  const spread = Math.max(...columns.map(([, v]) => Math.max(...v) - Math.min(...v)), 1e-9);
  const titles = ["answer", "probability", ...columns.map(([name]) => name)];
  const lines = answers.map(({ text, probability }, i) =>
    make("tr", {},
      make("th", { scope: "row" }, text),
      make("td", { className: "bar", vars: { share: probability } }, percent(probability, 1)),
      ...columns.map(([, logits]) => {
        const vars = { heat: (logits[i] - Math.min(...logits)) / spread };
        return make("td", { className: "vote", vars }, logits[i].toFixed(1));
      })));
  const head = make("tr", {}, ...titles.map((title) => make("th", { scope: "col" }, title)));
  byId("votes").replaceChildren(make("thead", {}, head), make("tbody", {}, ...lines));
}

function streamCard(view, name) {
  const { words, unseen_words, streams, branches } = view.reply;
  const rows = streams[name] ?? [];
  const branch = branches[name] ?? { word_attention: [], row_attention: [] };
  const steps = Array.from({ length: stepsOf(branch) }, (_, step) => {
    const weights = branch.word_attention[step] ?? [];
    const spans = weights.map((weight, i) => {
      const className = unseen_words.includes(words[i]) ? "heat unseen" : "heat";
      return make("span", { className, title: percent(weight), vars: heat(weights, i) }, words[i]);
    });
    const button = { className: "step", name, value: step, onclick: () => focus(view, name, step) };
    return make("button", button, make("b", {}, `${step + 1}`), ...spans);
  });

  const attention = branch.row_attention;
  const peak = (i) => Math.max(0, ...attention.map((weights) => weights[i]));
  const lines = [...rows.keys()].sort((a, b) => peak(b) - peak(a)).map((i) => {
    const cells = attention.map((weights) =>
      make("td", { className: "heat", vars: heat(weights, i) }, percent(weights[i])));
    const onmouseenter = () => point(rows[i].boxes);
    return make("tr", { onmouseenter, onmouseleave: () => point([]) },
      make("th", { scope: "row" }, rowName(rows[i], i)), ...cells);
  });
  const titles = [`${rows.length} row${rows.length === 1 ? "" : "s"}`, ...attention.map((_, i) => `step ${i + 1}`)];
  const head = make("tr", {}, ...titles.map((title) => make("th", { scope: "col" }, title)));
  const table = rows.length
    ? make("table", {}, make("thead", {}, head), make("tbody", {}, ...lines))
    : make("p", { className: "quiet" }, "No rows: this branch reads the question alone.");
  return make("section", { className: "card stream" },
    make("h2", {}, name), ...steps, make("div", { className: "rows" }, table));
}

function box([x1, y1, x2, y2], className, vars = {}, ...children) {
  const place = { x: x1, y: y1, w: Math.max(x2 - x1, 0), h: Math.max(y2 - y1, 0) };
  return make("div", { className: `box ${className}`, vars: { ...place, ...vars } }, ...children);
}

function point(boxes) {
  for (const old of byId("boxes").querySelectorAll(".pointed")) old.remove();
  byId("boxes").append(...boxes.map((corners) => box(corners, "pointed")));
}

// Draws the image's objects, and over them one step's attention, summed by box.
function focus({ reply, things, things_are, has_photo }, name, step) {
  for (const button of document.querySelectorAll(".step")) {
    button.ariaPressed = button.name === name && Number(button.value) === step;
  }
  const sums = new Map();
  reply.branches[name].row_attention[step]?.forEach((weight, i) => {
    for (const key of reply.streams[name][i].boxes.map(JSON.stringify)) {
      sums.set(key, (sums.get(key) ?? 0) + weight);
    }
  });
  const weights = [...sums.values()];
  byId("boxes").replaceChildren(
    ...[...sums.keys()].map((key, i) => box(JSON.parse(key), "attended", heat(weights, i))),
    ...things.map((thing) => box(thing.box, "thing", {}, make("span", {}, thing.name))));
  byId("caption").textContent = [
    !has_photo && "No photo in the data.",
    things.length && `${things_are}.`,
    sums.size && `Orange: ${name}, step\u00a0${step + 1}.`,
  ].filter(Boolean).join(" ");
}
