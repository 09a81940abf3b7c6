// Fits the photo into its stage, and zooms and moves it by buttons, wheel, dragging and keys.

import { go } from "./address.js";
import { byId, onChange } from "./dom.js";

const MOST = 8;
const STEP = 1.5;
const SETTLE_MS = 300; // a gesture is written into the address when it has ended
const stage = byId("stage");

let shape = 4 / 3;
let view = { scale: 1, x: 0.5, y: 0.5 }; // x and y are the point of the photo in the centre
let listener = () => {};
let settling = null;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export function onZoom(call) {
  listener = call;
}

// The photo's place in the stage, in pixels.
export function frame() {
  const width = Math.min(stage.clientWidth, stage.clientHeight * shape) * view.scale;
  const height = width / shape;
  const place = (room, size, centre) =>
    size <= room ? (room - size) / 2 : clamp(room / 2 - centre * size, room - size, 0);
  return { left: place(stage.clientWidth, width, view.x), top: place(stage.clientHeight, height, view.y), width, height };
}

// The point of the photo under the pointer, as shares of its width and height.
export function pointer({ clientX, clientY }) {
  const { left, top, width, height } = byId("frame").getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

export const setShape = onChange((ratio) => {
  shape = ratio;
  stage.style.setProperty("--shape", ratio);
  layOut();
});

// `subject` names the photo, so that a gesture on one photo never carries over to the next.
export const setZoom = onChange((text, subject) => {
  clearTimeout(settling);
  const [scale, x, y] = text.split("_").map(Number);
  view = scale && [x, y].every(Number.isFinite) ? { scale: clamp(scale, 1, MOST), x, y } : { scale: 1, x: 0.5, y: 0.5 };
  layOut();
});

function layOut() {
  for (const [name, value] of Object.entries(frame())) byId("frame").style[name] = `${value}px`;
  stage.classList.toggle("zoomed", view.scale > 1);
  byId("zoom-reset").textContent = `${Math.round(100 * view.scale)}%`;
  listener();
}

// Scales by `factor` about a point of the photo, and then moves by pixels.
function change(factor, about = null, [dx, dy] = [0, 0]) {
  const { left, top, width, height } = frame();
  const centre = [(stage.clientWidth / 2 - left - dx) / width, (stage.clientHeight / 2 - top - dy) / height];
  const scale = clamp(view.scale * factor, 1, MOST);
  const [x, y] = (about ?? centre).map((fixed, axis) => fixed + ((centre[axis] - fixed) * view.scale) / scale);
  view = { scale, x, y };
  layOut();
  clearTimeout(settling);
  const zoom = scale > 1 ? [scale, x, y].map((value) => +value.toFixed(3)).join("_") : "";
  settling = setTimeout(() => go({ zoom }, { replace: true }), SETTLE_MS);
}

byId("zoom-in").onclick = () => change(STEP);
byId("zoom-out").onclick = () => change(1 / STEP);
byId("zoom-reset").onclick = () => change(0);
stage.ondblclick = (event) => change(view.scale > 1 ? 0 : STEP ** 2, pointer(event));
stage.addEventListener("wheel", (event) => {
  // In one column the wheel scrolls the page, and zooms only with Ctrl or a pinch.
  if (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight) return;
  event.preventDefault();
  change(Math.exp(-event.deltaY / 400), pointer(event));
}, { passive: false });
stage.onpointerdown = ({ pointerId, target }) => {
  if (view.scale > 1 && !target.closest("button")) stage.setPointerCapture(pointerId);
};
stage.addEventListener("pointermove", ({ pointerId, movementX, movementY }) => {
  if (stage.hasPointerCapture(pointerId)) change(1, null, [movementX, movementY]);
});
stage.onkeydown = (event) => {
  const factor = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 0 }[event.key];
  const move = view.scale > 1 && { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey || (factor === undefined && !move)) return;
  event.preventDefault();
  change(factor ?? 1, null, move || undefined);
};
new ResizeObserver(layOut).observe(stage);
