// Reads the address, asks the server for what it names, and hands the results to the panels.

import { ANOTHER, FILTERS, address, go, onAddress } from "./address.js";
import { showAnswer } from "./answer.js";
import { request, resource, server } from "./api.js";
import { attentionSteps, showAttention } from "./attention.js";
import { byId, failure, fill, make, note, onChange } from "./dom.js";
import { showRun, showSplits } from "./header.js";
import { focusChosen, showList } from "./list.js";
import { showObjects } from "./objects.js";
import { showPhoto } from "./photo.js";
import { programSteps, showPrograms } from "./program.js";
import { allowUploads } from "./upload.js";

const [wantList, wantPhoto, wantScene, wantAnswer] =
  ["questions", "photo", "scene", "answer"].map((route) => resource(route, render));
const NO_STEPS = [];

let run;
let listed = {}; // the last request for a list, and its result
let shown = { steps: NO_STEPS }; // what the arrow keys move through

// The list is asked for again only if it lacks the question, or the split or a filter changes.
function listFor(at, split) {
  if (!split) return wantList(null);
  const filters = Object.fromEntries(FILTERS.filter((f) => at[f]).map((f) => [f, at[f]]));
  const key = JSON.stringify([split, filters]);
  const holds = listed.key === key && listed.page?.entries.some(({ id }) => id === at.question);
  const place = at.question ? { question: at.question } : { page: at.page || 1 };
  const query = holds ? listed.query : { split, ...filters, ...place };
  const list = wantList(query);
  listed = { key, query, page: list.value?.page };
  return list;
}

const findSteps = onChange((view) => {
  shown.steps = view ? [...programSteps(view.programs), ...attentionSteps(view.reply)] : NO_STEPS;
});

const showQuestion = onChange((text) => (byId("question").value = text));

function render() {
  if (server.replaced) return showReplaced();
  const at = address();
  const split = at.split || run.splits[0]?.name;
  const list = listFor(at, split);
  const page = list.value?.page;
  if (page?.entries.length && !at.question && !at.upload) {
    return go({ page: "", question: page.entries[0].id }, { replace: true });
  }
  const entry = at.upload ? null : (page?.entries.find(({ id }) => id === at.question) ?? page?.chosen);
  const subject = at.upload ? { upload: at.upload } : entry && { split, image: entry.image };
  const asked = at.ask ? { ...subject, ask: at.ask } : entry && { split, question: entry.id };
  const photo = wantPhoto(subject);
  const scene = wantScene(subject);
  const answer = wantAnswer(subject && asked);

  findSteps(answer.value);
  const { steps } = shown;
  const step = steps.find(({ id }) => id === at.step) ?? steps.find(({ first }) => first) ?? steps[0];
  Object.assign(shown, { page, entry, step });
  run.splits = list.value?.splits ?? run.splits;

  showSplits(run, run.splits, split);
  showList(list, at);
  showQuestion(at.ask || entry?.question || "", at.upload, entry?.id);
  showPhoto(photo, scene.value, step, at);
  showAnswer(run, answer, entry, at.ask, Boolean(at.upload), emptyReason(at, list, subject));
  showPrograms(answer.value, step);
  showAttention(answer.value?.reply, steps, step);
  showObjects(scene, !answer.error && !photo.error);
  byId("question").disabled = byId("submit").disabled = !subject;
  byId("remove").hidden = !at.upload;
  byId("earlier").disabled = !neighbour(-1);
  byId("later").disabled = !neighbour(1);
  document.title = [at.ask || entry?.question, run.name, "gqa explore"].filter(Boolean).join(" · ");
}

// Why there is no answer to wait for.
function emptyReason(at, list, subject) {
  if (subject) return "Type a question about this photo.";
  if (list.loading) return "The questions are loading.";
  if (list.error) return `The questions could not be loaded: ${list.error}`;
  if (!list.value) return "The run's data folder is gone, so there are no questions. Upload a photo.";
  return at.question ? `This split has no question “${at.question}”.` : "No question matches.";
}

function showReplaced() {
  const reload = make("button", { onclick: () => location.reload() }, "Show the new run");
  const text = `This page shows ${run.name}, but its port now serves another run, or other data.`;
  fill(byId("notices"), make("p", { className: "failure", role: "alert" }, text, reload));
  document.body.className = "stopped";
}

// The id of the question before or after the one on show.
function neighbour(by) {
  const { page, entry } = shown;
  if (!page) return null;
  const index = page.entries.findIndex(({ id }) => id === entry?.id);
  if (index < 0) return by > 0 ? page.entries[0]?.id : null;
  return page.entries[index + by]?.id ?? (by > 0 ? page.after : page.before);
}

function moveQuestion(by) {
  const question = neighbour(by);
  if (question) go({ ...ANOTHER, question });
}

function moveStep(by) {
  const step = shown.steps[shown.steps.indexOf(shown.step) + by];
  if (!step) return;
  go({ step: step.id });
  document.querySelector(`[data-key="${CSS.escape(step.id)}"]`)?.focus();
}

function onKey(event) {
  const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
  if (modified || event.defaultPrevented || event.target.closest("input:not([type=checkbox]), textarea, select")) return;
  const [down, right] = [{ ArrowDown: 1, ArrowUp: -1 }, { ArrowRight: 1, ArrowLeft: -1 }]
    .map((keys) => keys[event.key]);
  if (down || right) event.preventDefault();
  if (right) moveStep(right);
  if (down) {
    moveQuestion(down);
    focusChosen();
  }
}

async function start() {
  const { value, error } = await request("run");
  if (error) return fill(byId("notices"), failure({ error, retry: start }));
  run = value;
  server.run = run.id;
  const linked = address().run;
  const elsewhere = `This address was made for another run, or other data. The page shows ${run.name}.`;
  fill(byId("notices"), linked && linked !== run.id && note(elsewhere));
  document.body.className = "";
  showRun(run);
  allowUploads(run.upload_limit, render);
  byId("ask").onsubmit = (event) => {
    event.preventDefault();
    const text = byId("question").value;
    go({ ask: text === shown.entry?.question ? "" : text, step: "" });
  };
  byId("question").onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    byId("ask").requestSubmit();
  };
  byId("earlier").onclick = () => moveQuestion(-1);
  byId("later").onclick = () => moveQuestion(1);
  document.onkeydown = onKey;
  onAddress(() => (address().run === run.id ? render() : location.reload()));
  go({ run: run.id }, { replace: true });
}

start();
