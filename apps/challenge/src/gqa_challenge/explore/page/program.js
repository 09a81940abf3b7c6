// A program's steps on the graph that the run saw, beside those on the true graph.

import { go } from "./address.js";
import { byId, fill, make, note, onChange, percent, quiet } from "./dom.js";

const RESULTS_SHOWN = 2;

const stepId = (program, index) => `program${program ? `-${program + 1}` : ""}.${index + 1}`;
const traces = (program) => ["seen", "true"].filter((kind) => program[kind]).map((kind) => [kind, program[kind]]);

export function programSteps(programs) {
  return programs.flatMap((program, number) => program.steps.map((_, index) => {
    const marks = () => traces(program).flatMap(([kind, { steps }]) => {
      const { objects } = steps[index];
      return objects.map(({ box, name, probability }) =>
        ({ box, label: name, heat: probability / objects[0].probability, kind }));
    });
    const legend = Object.fromEntries(traces(program).map(([kind, { graph }]) => [kind, `${graph}, step ${index + 1}`]));
    // Where the graph is the likely cause of a wrong answer, the page opens on the evidence.
    return { id: stepId(number, index), first: program.cause === "graph" && index === program.differs_at, marks, legend };
  }));
}

export const showPrograms = onChange((view, current) => {
  const { programs = [], program_error: error } = view ?? {};
  fill(byId("programs"),
    error && note(error),
    ...programs.map((program, number) => card(program, number, current)));
});

function card(program, number, current) {
  const columns = traces(program);
  const head = make("div", { className: "line head" },
    make("h2", {}, program.title),
    ...columns.map(([kind, { graph }]) => make("span", { className: `key ${kind}` }, graph)));
  const lines = program.steps.map(([operation, argument], index) => {
    const id = stepId(number, index);
    const className = `step line${index === program.differs_at ? " differs" : ""}`;
    return make("button", { className, ariaPressed: id === current?.id, data: { key: id }, onclick: () => go({ step: id }) },
      make("span", { className: "operation" }, make("b", {}, `${index + 1}`), make("span", {}, make("i", {}, operation), ` ${argument}`)),
      ...columns.map(([, { steps, exact }]) => make("span", { className: "result" }, ...result(steps[index], exact))));
  });
  return make("section", { className: "card program", vars: { columns: columns.length } },
    head, ...lines, program.cause && make("p", { className: "cause" }, ...cause(program)), quiet(explanation(program)));
}

// Objects of one name are listed together, with the sum of their probabilities.
function result({ objects, count, answers }, exact) {
  const names = new Map();
  for (const { name, probability } of objects) {
    const [number, sum] = names.get(name) ?? [0, 0];
    names.set(name, [number + 1, sum + probability]);
  }
  const found = answers.length
    ? answers.filter(([, probability], i) => !i || probability >= 0.05)
    : [...names].map(([name, [number, sum]]) => [exact && number > 1 ? `${name} ×${number}` : name, sum]);
  if (!found.length) return [make("small", {}, "no object")];
  const more = !answers.length && exact && (found.length > RESULTS_SHOWN || count > objects.length);
  const lines = found.sort((a, b) => b[1] - a[1]).slice(0, RESULTS_SHOWN).map(([text, probability], i) =>
    make("span", { className: answers.length && !i ? "given" : "" },
      text, (!exact || (answers.length && probability < 1)) && make("small", {}, ` ${percent(probability)}`)));
  return [...lines, more && make("small", {}, `${count} objects in all`)];
}

function cause({ cause, seen, differs_at }) {
  const graph = seen.graph.toLowerCase();
  const [title, text] = {
    reasoner: ["The reasoner probably missed it.", `On the ${graph} the program gives the true answer.`],
    graph: [`The ${graph} is probably at fault.`, `The program is right on the true graph and wrong on this one. They first differ at step ${differs_at + 1}.`],
    program: ["The cause is unclear.", "The program misses the true answer even on the true graph."],
    unknown: [`The program is wrong on the ${graph} too.`, "There is no true graph to compare with, so check each step on the photo."],
  }[cause];
  return [make("b", {}, title), ` ${text}`];
}

function explanation(program) {
  const columns = traces(program);
  if (!columns.length) return "This image has no scene graph to execute the program on.";
  return [
    program.note,
    !program.seen && "The run does not see the true graph.",
    columns.some(([, { exact }]) => !exact) &&
      "The figures are the executor's probabilities. A sum under 100% allows for an object that the graph lacks.",
  ].filter(Boolean).join(" ");
}
