// The run's name and setting, and each split's score, which is also the link to that split.

import { ANOTHER, FILTERS, link } from "./address.js";
import { byId, fill, make, number, onChange } from "./dom.js";

const UNFILTERED = Object.fromEntries(FILTERS.map((field) => [field, ""]));

export function showRun({ name, setting }) {
  byId("name").textContent = name;
  byId("setting").textContent = setting;
}

export const showSplits = onChange(({ toy }, splits, current) => {
  const links = splits.map(({ name, accuracy, interval, caveat, afresh, part }) => {
    const scored = accuracy !== null;
    const remarks = [
      interval && `95% interval: ${interval.map((edge) => edge.toFixed(2)).join(" to ")}`,
      part && `${part.map(number).join(" of ")} questions`,
      scored && toy && "it says nothing about GQA",
      afresh && `${scored ? "predicted" : "open it to predict"} afresh, ${afresh}`,
      scored && caveat,
    ];
    const properties = { ariaCurrent: name === current, data: { key: name } };
    return make("a", { ...link({ ...ANOTHER, ...UNFILTERED, split: name }), ...properties },
      make("span", {},
        scored ? `${toy ? "Toy score" : "Accuracy"} ` : "No score yet",
        scored && make("b", {}, `${accuracy.toFixed(2)}%`),
        ` on ${name}`),
      make("small", {}, remarks.filter(Boolean).join("; ")));
  });
  fill(byId("splits"), ...links);
});
