// The run's answer, and the logits that it comes from.

import { link } from "./address.js";
import { byId, failure, fill, loading, make, note, onChange, percent, quiet } from "./dom.js";

const UNSEEN_SHOWN = 6;

// `entry` is the listed question. With a `typed` one, only its image is in use.
export const showAnswer = onChange((run, answer, entry, typed, uploaded, emptyReason) => {
  const reply = answer.value?.reply;
  const listed = typed ? null : entry;
  fill(byId("answer"),
    reply && verdict(reply.answers[0], listed),
    answer.loading && loading("Answering"),
    answer.error && failure(answer),
    !reply && !answer.loading && !answer.error && make("p", {}, emptyReason),
    origin(entry, typed, uploaded),
    ...(reply ? notes(reply, listed) : []));
  byId("logits").hidden = !reply || !Object.keys(reply.branches).length;
  if (!byId("logits").hidden) fill(byId("logits"), make("h2", {}, "Logits"), logitTable(reply), explanation(run, reply));
});

function verdict({ text, probability }, entry) {
  const right = entry?.answer === text;
  return make("p", { id: "verdict" },
    make("strong", {}, text),
    make("span", { className: "quiet" }, percent(probability)),
    entry && make("span", { className: right ? "right" : "wrong" }, right ? "✓ right" : `✗ true answer: ${entry.answer}`));
}

function origin(entry, typed, uploaded) {
  if (uploaded) return make("p", { id: "origin" }, "Your photo. It is held in memory only.");
  if (!entry) return null;
  const image = make("a", { ...link({ search: entry.image, ask: "" }), title: "List this image's questions" }, `image ${entry.image}`);
  if (typed) {
    return make("p", { id: "origin" },
      "Your question · ", image, " · ", make("a", link({ ask: "", step: "" }), "back to the listed question"));
  }
  const types = [entry.structural, entry.semantic, entry.detailed].filter(Boolean);
  return make("p", { id: "origin" }, `Question ${entry.id} · `, image, ...types.map((type) => ` · ${type}`));
}

function notes({ answers, unseen_words, unseen_labels }, entry) {
  const some = (phrases) => phrases.slice(0, UNSEEN_SHOWN).join(", ") +
    (phrases.length > UNSEEN_SHOWN ? ` and ${phrases.length - UNSEEN_SHOWN} more` : "");
  return [
    unseen_words.length && note(`Words that this run never saw: ${some(unseen_words)}`),
    unseen_labels.length && quiet(`Labels with words that it never saw: ${some(unseen_labels)}`),
    entry && entry.prediction !== answers[0].text &&
      note(`The list has the answer “${entry.prediction}”. This is a near tie, or the image has changed.`),
  ];
}

function logitTable({ answers, branches }) {
  const columns = Object.entries(branches).map(([name, { logits }]) => [name, logits]);
  if (columns.length === 1) columns[0][0] = "reasoner";
  columns.push(["prior", answers.map(({ prior }) => prior)]);
  // Only differences between answers decide, so a column is shaded from its own lowest value.
  const spread = Math.max(...columns.map(([, v]) => Math.max(...v) - Math.min(...v)), 1e-9);
  const lines = answers.map(({ text, probability }, i) =>
    make("tr", {},
      make("th", { scope: "row", className: "bar", vars: { share: probability } },
        make("span", {}, text), make("span", {}, percent(probability))),
      ...columns.map(([, logits]) => {
        const heat = (logits[i] - Math.min(...logits)) / spread;
        return make("td", { vars: { heat } }, (Math.round(10 * logits[i]) / 10 + 0).toFixed(1).replace("-", "−"));
      })));
  const titles = ["answer", ...columns.map(([name]) => name)];
  return make("div", { className: "wide" }, make("table", {},
    make("thead", {}, make("tr", {}, ...titles.map((title) => make("th", { scope: "col" }, title)))),
    make("tbody", {}, ...lines)));
}

function explanation({ loss }, { branches }) {
  const parts = Object.keys(branches).length > 1 ? "one part from each branch" : "the reasoner's part";
  return quiet(
    `An answer's logit is the sum of its line: ${parts}, and a prior that is the same for every question. `,
    loss === "sigmoid"
      ? "Each probability is the sigmoid of one logit, so they need not sum to 100%."
      : "The probabilities are a softmax over all of the run's answers.");
}
