// Moves a map by mouse, touch and keyboard.

const STEPS = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [1, 0], ArrowRight: [-1, 0] };
const ZOOMS = { "+": 2, "=": 2, "-": 0.5 };
const SHAKE = 5; // pixels that a click may move

export function listen(map, pick) {
  const { canvas } = map;
  const pointers = new Map();
  let travelled = 0;

  function point({ clientX, clientY }) {
    const { left, top } = canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, point(event));
    canvas.setPointerCapture(event.pointerId);
  });

  canvas.addEventListener("pointermove", (event) => {
    const [before, now] = [pointers.get(event.pointerId), point(event)];
    if (!before) return;
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pointers.set(event.pointerId, now);
    travelled += distance(before, now);
    map.pan((now[0] - before[0]) / pointers.size, (now[1] - before[1]) / pointers.size);
    if (other)
      map.zoom(
        distance(now, other) / (distance(before, other) || 1),
        now.map((each, at) => (each + other[at]) / 2),
      );
  });

  canvas.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled < SHAKE) pick(point(event));
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));

  function wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 4 : 1);
    map.zoom(2 ** (-Math.max(Math.min(pixels, 200), -200) / 200), point(event));
  }
  canvas.addEventListener("wheel", wheel, { passive: false });
  canvas.addEventListener("keydown", (event) => press(event, map, pick));
}

function press(event, map, pick) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (STEPS[event.key]) map.pan(...STEPS[event.key].map((step) => step * (event.shiftKey ? 4 : 60)));
  else if (ZOOMS[event.key]) map.zoom(ZOOMS[event.key]);
  else if (event.key === "Enter" || event.key === " ") pick([map.width / 2, map.height / 2]);
  else return;
  event.preventDefault();
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
