// What the wheel, a click and a drag mean on a view.
import { say } from "../console.js";
import { difference, distance } from "./geometry.js";

const DRAG_PIXELS = 4;
const WHEEL_NOTCH = 40;
const SKETCH_STEP_MM = 0.4;
// More would not fit into a request.
const MOST_CORNERS = 1000;

// `tools` has `draws`, and handles clicked(view, point, isOnScan) and drawn(view, points), with points as (u, v).
export function listenToPointer(view, viewer, tools) {
  for (const canvas of view.canvases) {
    let turned = 0;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      turned += event.deltaY;
      if (Math.abs(turned) < WHEEL_NOTCH || view.sketch.length) return;
      viewer.scroll(view, -Math.sign(turned));
      turned = 0;
    });
    canvas.onpointerdown = (event) => event.button === 0 && view.slice && press(view, viewer, tools, event);
    canvas.ondblclick = () => tools.draws || viewer.enlarge(view);
  }
}

function press(view, viewer, tools, start) {
  const canvas = start.currentTarget;
  const { place } = view;
  const draws = tools.draws && canvas === view.canvas;
  let last = view.pointedAt(start);
  let isDrag = false;
  viewer.activate(view);
  canvas.setPointerCapture(start.pointerId);
  canvas.onpointermove = (event) => {
    isDrag ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) >= DRAG_PIXELS;
    if (!isDrag || !view.slice) return;
    const point = view.pointedAt(event);
    if (!draws) viewer.pan(difference(view.inPatient(last), view.inPatient(point)));
    else if (distance(point, last) < SKETCH_STEP_MM || view.sketch.length >= MOST_CORNERS) return;
    else {
      view.sketch.push(...(view.sketch.length ? [point] : [last, point]));
      view.draw();
    }
    last = point;
  };
  canvas.onpointerup = () => {
    // What is pressed on one slice is not applied to another that has come meanwhile.
    const isSameSlice = view.place === place;
    if (!isDrag && isSameSlice) tools.clicked(view, last, canvas === view.canvas);
    else if (view.sketch.length > 2 && isSameSlice) tools.drawn(view, view.sketch);
    else if (draws) say("nothing was outlined: try again", "warn");
  };
  canvas.onlostpointercapture = () => {
    canvas.onpointermove = canvas.onpointerup = null;
    view.sketch = [];
    view.draw();
  };
}
