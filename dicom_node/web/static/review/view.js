// One plane. It fetches and draws the slices that the node renders, and maps the pointer to millimetres.
import { api, capitalised } from "../console.js";
import { difference, distance, dot, moved } from "./geometry.js";
import { RETRY_MS } from "./saving.js";

// The crosshair leaves this much free around its middle, so that it hides no lesion.
const CROSSHAIR_GAP_MM = 20;
const OVERDUE_MS = 700;

async function decoded(src) {
  const image = src && Object.assign(new Image(), { src });
  await image?.decode();
  return image;
}

export class View {
  // The line that the reader is drawing, as points (u, v) of the slice.
  sketch = [];

  // `viewer` provides job, cursor, sliceUrl(plane) and outlineStyles(), and is told by viewChanged().
  constructor(plane, viewer) {
    // With a prior, two more figures of the same size show the same place: the prior, and the difference.
    const figures = [...document.querySelectorAll(`[data-plane=${plane}]`)];
    const canvases = figures.map((each) => each.querySelector("canvas"));
    Object.assign(this, { plane, viewer, figures, canvases, figure: figures[0], canvas: canvases[0] });
    this.context = this.canvas.getContext("2d", { alpha: false });
    for (const canvas of canvases) {
      new ResizeObserver(() => {
        canvas.width = canvas.clientWidth * devicePixelRatio;
        canvas.height = canvas.clientHeight * devicePixelRatio;
        this.draw();
      }).observe(canvas.parentElement);
    }
  }

  get isHovered() {
    return this.figures.some((figure) => figure.matches(":hover"));
  }

  // Whether it shows the slice that is wanted, and not an earlier one.
  get isCurrent() {
    return Boolean(this.slice) && this.url === this.viewer.sliceUrl(this.plane);
  }

  // Which part of the patient it shows. Another window, or other outlines, leave that the same.
  get place() {
    return this.slice && [this.viewer.job, this.slice.centre_lps_mm, this.slice.size_mm].join();
  }

  // Whether a mark's middle is within the picture, and the slice passes through the mark.
  shows(mark) {
    const middle = this.#inPlane(mark.centre_lps_mm);
    const isWithin = [this.canvas.clientWidth, this.canvas.clientHeight].every((side, axis) => Math.abs(middle[axis]) * this.pixelsPerMm < side / 2);
    // A lesion of a pixel or two may have no outline when zoomed out.
    return isWithin && (mark.number in this.slice.outlines || distance(this.inPatient(middle), mark.centre_lps_mm) < 1);
  }

  get pixelsPerMm() {
    return Math.max(this.canvas.clientWidth, this.canvas.clientHeight) / this.slice.size_mm;
  }

  // Only one request runs at a time, always for the latest position, so fast scrolling builds no backlog.
  async load() {
    if (this.isLoading) return;
    this.isLoading = true;
    clearTimeout(this.retry);
    for (let url; (url = this.viewer.sliceUrl(this.plane)) && url !== this.url; ) {
      const { job } = this.viewer;
      this.figure.ariaBusy = "true";
      const overdue = setTimeout(() => this.#dim(true), OVERDUE_MS);
      try {
        const slice = await api("GET", url);
        const images = await Promise.all([slice.image, slice.prior_image, slice.difference_image].map(decoded));
        if (job === this.viewer.job) this.#show({ slice, images, url }, slice.name);
      } catch (error) {
        if (job !== this.viewer.job) continue;
        this.fail(error.message);
        if (!error.status) this.retry = setTimeout(() => this.load(), RETRY_MS);
        break;
      } finally {
        clearTimeout(overdue);
        this.#dim(false);
      }
    }
    this.isLoading = false;
    // With no URL, another series is being opened.
    if (this.viewer.sliceUrl(this.plane)) this.figure.ariaBusy = "false";
  }

  #dim(isOverdue) {
    for (const figure of this.figures) figure.classList.toggle("overdue", isOverdue);
  }

  // Shows nothing until the next slice comes.
  clear() {
    this.#show({}, "reading the images…");
    this.figure.ariaBusy = "true";
  }

  fail(why) {
    this.#show({}, "", `${capitalised(why)}.`);
    this.figure.ariaBusy = "false";
  }

  #show({ slice, images, url }, caption, fault = "") {
    Object.assign(this, { slice, images, url });
    this.figure.querySelector("figcaption span").textContent = caption;
    Object.assign(this.figure.querySelector(".fault"), { textContent: fault, hidden: !fault });
    this.figures.forEach((figure, at) => {
      if (at) figure.querySelector(".fault").hidden = !url?.includes("prior=true") || Boolean(images[at]);
      // Setting a canvas's width empties it.
      if (!images?.[at]) this.canvases[at].width += 0;
    });
    this.draw();
    this.viewer.viewChanged();
  }

  draw() {
    if (!this.slice) return;
    const scale = this.pixelsPerMm * devicePixelRatio;
    const { size_mm: size, outlines } = this.slice;
    this.canvases.forEach((canvas, at) => {
      const context = canvas.getContext("2d", { alpha: false });
      context.setTransform(scale, 0, 0, scale, canvas.width / 2, canvas.height / 2);
      if (this.images[at]) context.drawImage(this.images[at], -size / 2, -size / 2, size, size);
    });
    for (const { number, ...style } of this.viewer.outlineStyles()) {
      if (outlines[number]) this.#stroke(outlines[number], style);
    }
    const [u, v] = this.#inPlane(this.viewer.cursor);
    const arms = (sign) => `M${u} ${v + sign * CROSSHAIR_GAP_MM}v${sign * size}M${u + sign * CROSSHAIR_GAP_MM} ${v}h${sign * size}`;
    this.#stroke(arms(-1) + arms(1), { colour: "#74aede70", pixels: 1 });
    if (this.sketch.length) this.#stroke(`M${this.sketch.map((point) => point.join(" ")).join("L")}Z`, { colour: "#ffe14d", pixels: 1.5 });
  }

  #stroke(path, { colour, pixels, dashed }) {
    const pixel = 1 / this.pixelsPerMm;
    Object.assign(this.context, { strokeStyle: colour, lineWidth: pixels * pixel, lineJoin: "round" });
    this.context.setLineDash(dashed ? [4 * pixel, 4 * pixel] : []);
    this.context.stroke(new Path2D(path));
  }

  #inPlane(point) {
    const offset = difference(point, this.slice.centre_lps_mm);
    return [dot(offset, this.slice.right), dot(offset, this.slice.down)];
  }

  // The point (u, v) of the slice that a pointer event over one of the canvases is at.
  pointedAt({ clientX: x, clientY: y, currentTarget: canvas }) {
    const box = canvas.getBoundingClientRect();
    return [x - box.left - box.width / 2, y - box.top - box.height / 2].map((pixels) => pixels / this.pixelsPerMm);
  }

  inPatient([u, v]) {
    return moved(moved(this.slice.centre_lps_mm, this.slice.right, u), this.slice.down, v);
  }

  // The numbers of the marks whose outlines hold a point (u, v).
  marksAt([u, v]) {
    const { x, y } = this.context.getTransform().transformPoint({ x: u, y: v });
    const holding = Object.entries(this.slice.outlines).filter(([, path]) => this.context.isPointInPath(new Path2D(path), x, y));
    return holding.map(([number]) => +number);
  }
}
