// The photo, with the boxes of one step. A mark is {box, label, heat, kind}.

import { go } from "./address.js";
import { byId, failure, fill, loading, make, onChange } from "./dom.js";
import { placeLabels } from "./labels.js";
import { frame, onZoom, pointer, setShape, setZoom } from "./zoom.js";

const FAINT = 0.12; // a mark with less heat is not drawn
const NAMED = 0.4; // and one with less than this has no label
const MOST_DRAWN = 12;
const MOST_NAMED = 4; // of each kind

let objects = []; // of the graph on show, for the pointer to find
let marks = [];
let pointed = [];

export function showPhoto(photo, scene, step, at) {
  showPixels(photo);
  if (!photo.value) setShape(scene ? scene.size[0] / scene.size[1] : 4 / 3);
  setZoom(at.zoom, at.upload || at.question);
  // Before the first question about an upload, the page shows what the detector found in it.
  showMarks(scene, step, at.boxes || (at.upload && !at.ask ? "all" : ""), photo);
}

const showPixels = onChange((photo) => {
  const image = byId("photo");
  URL.revokeObjectURL(image.src);
  image.removeAttribute("src");
  image.hidden = true;
  byId("stage").classList.toggle("empty", photo.value === undefined);
  fill(byId("photo-status"), photo.loading && loading("Loading the photo"), photo.error && failure(photo));
  if (!photo.value) return;
  image.onload = () => {
    setShape(image.naturalWidth / image.naturalHeight);
    image.hidden = false;
  };
  image.src = URL.createObjectURL(photo.value);
});

const showMarks = onChange((scene, step, mode, photo) => {
  const graph = (mode === "true" ? scene?.true : scene?.seen) ?? scene?.seen ?? scene?.true;
  const lit = mode === "none" ? [] : (step?.marks() ?? []).filter(({ heat }) => heat >= FAINT);
  lit.sort((a, b) => b.heat - a.heat);
  objects = graph?.objects ?? [];
  const blank = photo.value === null;
  const outlined = mode === "all" || mode === "true" || (blank && mode !== "none");
  const plain = outlined ? objects.map(({ box, name }) => ({ box, label: name, heat: 0, kind: "plain" })) : [];
  // The boxes of a merged row are equally strong, and are all drawn however many they are.
  const least = lit[MOST_DRAWN - 1]?.heat ?? 0;
  const drawn = lit.filter(({ heat }) => heat >= least);
  marks = [...drawn, ...plain];
  pointed = [];
  fill(byId("boxes"), ...marks.toReversed().map(box));
  shade(outlined ? [] : drawn);
  draw();

  byId("mode").value = mode;
  byId("mode").querySelector("[value=true]").hidden = !(scene?.true && scene.seen);
  const keys = { ...(mode !== "none" && step?.legend), ...(plain.length && { plain: `${graph.title}, all objects` }) };
  fill(byId("legend"),
    blank && make("span", {}, "The data has no photo."),
    ...Object.entries(keys).map(([kind, text]) => make("span", { className: `key ${kind}` }, text)));
});

function box({ box: [x1, y1, x2, y2], heat, kind }) {
  const vars = { x: x1, y: y1, w: Math.max(x2 - x1, 0), h: Math.max(y2 - y1, 0), heat };
  return make("div", { className: `box ${kind}`, vars });
}

// Darkens the photo a little outside the lit boxes.
function shade(lit) {
  const canvas = byId("shade");
  const { width, height } = canvas;
  const context = canvas.getContext("2d");
  context.reset();
  if (!lit.length) return;
  context.fillRect(0, 0, width, height);
  context.globalCompositeOperation = "destination-out";
  for (const { box: [x1, y1, x2, y2], heat } of lit) {
    context.globalAlpha = heat;
    context.fillRect(x1 * width, y1 * height, (x2 - x1) * width, (y2 - y1) * height);
  }
}

function draw() {
  fill(byId("pointed"), ...pointed.map(box));
  const strong = marks.filter(({ heat }) => heat >= NAMED);
  const strongest = ["true", "seen"].flatMap((own) => strong.filter(({ kind }) => kind === own).slice(0, MOST_NAMED));
  const named = [...strongest, ...marks.filter(({ kind }) => kind === "plain")];
  placeLabels(byId("labels"), pointed.length ? pointed : named, frame());
}

function point(found) {
  pointed = found.map((mark) => ({ ...mark, heat: 1, kind: "pointed" }));
  draw();
}

// The properties of an element that shows some boxes while it has the pointer or the focus.
export function pointsAt(find) {
  const [show, hide] = [() => point(find()), () => point([])];
  return { tabIndex: 0, onmouseenter: show, onfocus: show, onmouseleave: hide, onblur: hide };
}

byId("stage").addEventListener("pointermove", (event) => {
  const [x, y] = pointer(event);
  const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
  const under = objects.filter(({ box: [x1, y1, x2, y2] }) => x1 <= x && x <= x2 && y1 <= y && y <= y2);
  const smallest = event.buttons ? [] : under.sort((a, b) => area(a) - area(b)).slice(0, 1);
  point(smallest.map(({ box, name }) => ({ box, label: name })));
});
byId("stage").addEventListener("pointerleave", () => point([]));
byId("mode").onchange = ({ target }) => go({ boxes: target.value }, { replace: true });
onZoom(draw);
