// Puts each label beside its box. One that has no free place is left out until the photo is zoomed.

import { fill, make } from "./dom.js";

const MOST_COVERED = 0.06; // of the visible photo
const MOST_TRIED = 150;
const LEAST_KEPT = 4; // labels that are placed even on a small photo

const overlap = (a, b) =>
  Math.max(Math.min(a[2], b[2]) - Math.max(a[0], b[0]), 0) * Math.max(Math.min(a[3], b[3]) - Math.max(a[1], b[1]), 0);

// `marks` come most important first. `frame` is the photo's place in `layer`, in pixels.
export function placeLabels(layer, marks, { left, top, width, height }) {
  const whole = [0, 0, layer.clientWidth, layer.clientHeight];
  const same = (a, b) => a.box.every((edge, i) => Math.abs(edge - b.box[i]) < 1e-4) && (a.kind === b.kind || b.kind === "plain");
  const items = marks.slice(0, MOST_TRIED)
    .filter((mark, index) => !marks.slice(0, index).some((earlier) => same(earlier, mark)))
    .map(({ box: [x1, y1, x2, y2], label, kind }) => ({
      kind,
      box: [left + x1 * width, top + y1 * height, left + x2 * width, top + y2 * height],
      element: make("span", { className: `label ${kind}` }, label),
    }));
  fill(layer, ...items.map(({ element }) => element));
  const sizes = items.map(({ element }) => [element.offsetWidth, element.offsetHeight]);
  const subjects = items.filter(({ kind }) => kind !== "plain").map(({ box }) => box);
  const taken = [];
  let room = MOST_COVERED * overlap(whole, [left, top, left + width, top + height]);

  items.forEach(({ box, element }, index) => {
    const [w, h] = sizes[index];
    const [x1, y1, x2, y2] = box;
    const x = Math.max(Math.min(x1, whole[2] - w), 0);
    const inside = [x, Math.max(y1, 0)];
    const places = [[x, y1 - h - 2], [x, y2 + 2], [x2 + 2, y1], [x1 - w - 2, y1], inside]
      .map(([a, b]) => [a, b, a + w, b + h])
      .filter((place) => overlap(place, whole) > w * h - 1 && !taken.some((other) => overlap(place, other)));
    // The best place hides the least of any lit box, measured by the share of that box.
    const hides = (place) => Math.max(0, ...subjects.map((other) => overlap(place, other) / (overlap(other, other) || 1)));
    const [best] = places.sort((a, b) => Math.round(20 * hides(a)) - Math.round(20 * hides(b)));
    if (!best || !overlap(box, whole) || (w * h > room && taken.length >= LEAST_KEPT)) return element.remove();
    room -= w * h;
    taken.push(best);
    element.style.translate = `${Math.round(best[0])}px ${Math.round(best[1])}px`;
  });
}
