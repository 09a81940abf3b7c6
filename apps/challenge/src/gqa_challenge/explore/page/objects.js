// The objects of the graph that the run saw, and of the true graph.

import { byId, counted, failure, fill, make, onChange, percent, quiet } from "./dom.js";
import { pointsAt } from "./photo.js";

const opened = new Set(); // the lists stay open from one image to the next

const phrases = (pairs) => pairs.map(([text, p]) => (p === null ? text : `${text} ${percent(p)}`)).join(", ");

// `report` is false where another panel already shows the same failure.
export const showObjects = onChange((scene, report) => {
  const lists = ["seen", "true"].filter((kind) => scene.value?.[kind]).map((kind) => {
    const { title, objects } = scene.value[kind];
    const ontoggle = ({ target }) => opened[target.open ? "add" : "delete"](kind);
    const scored = objects.some(({ score }) => score !== null);
    return make("details", { className: "card", open: opened.has(kind), ontoggle },
      make("summary", { data: { key: kind } },
        make("h2", {}, title), ` ${counted(objects.length, "object")}`, kind === "true" && ", not seen by this run"),
      make("ul", { className: "rows" }, ...objects.map(line)),
      scored && quiet("The figure on the right is the object's score. Its names and attributes have their own probabilities, where the graph gives them."));
  });
  fill(byId("objects"), ...lists, report && scene.error && failure(scene));
});

function line({ name, box, score, names, attributes }) {
  return make("li", pointsAt(() => [{ box, label: name }]),
    make("span", {}, phrases(names), attributes.length && make("small", { className: "below" }, phrases(attributes))),
    score !== null && make("span", {}, percent(score)));
}
