// An axial or sagittal view. It draws the slices that the server renders, and maps the pointer to millimetres.
import { api } from "./console.js";

export const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
export const moved = (point, direction, by) => point.map((value, axis) => value + by * direction[axis]);

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

async function decoded(src) {
  const image = src && Object.assign(new Image(), { src });
  await image?.decode();
  return image;
}

const DRAG_PIXELS = 4;
const WHEEL_NOTCH = 40;

export class View {
  // `page` provides sliceUrl(plane), job(), outlines() and cursor(), and handles scroll, drag, click and viewChanged.
  constructor(figure, page) {
    Object.assign(this, { figure, page, plane: figure.id, canvas: figure.querySelector("canvas") });
    // With a prior, two more figures of the same size show the same place: the prior, and the difference.
    this.figures = [figure, ...document.querySelectorAll(`.beside[id^=${this.plane}]`)];
    this.canvases = this.figures.map((each) => each.querySelector("canvas"));
    this.context = this.canvas.getContext("2d", { alpha: false });
    for (const canvas of this.canvases) this.#listenTo(canvas);
  }

  #listenTo(canvas) {
    new ResizeObserver(() => {
      canvas.width = canvas.clientWidth * devicePixelRatio;
      canvas.height = canvas.clientHeight * devicePixelRatio;
      this.draw();
    }).observe(canvas.parentElement);
    let turned = 0;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      turned += event.deltaY;
      if (Math.abs(turned) < WHEEL_NOTCH) return;
      this.page.scroll(this.plane, -Math.sign(turned));
      turned = 0;
    });
    canvas.onpointerdown = (event) => event.button === 0 && this.slice && this.#press(canvas, event);
  }

  get isHovered() {
    return this.figures.some((figure) => figure.matches(":hover"));
  }

  // Only one request runs at a time, always for the latest position, so fast scrolling builds no backlog.
  async load() {
    if (this.loading) return;
    this.loading = true;
    this.figure.ariaBusy = "true";
    for (let url; (url = this.page.sliceUrl(this.plane)) && url !== this.url; ) {
      const job = this.page.job();
      try {
        const slice = await api("GET", url);
        const images = await Promise.all([slice.image, slice.prior_image, slice.difference_image].map(decoded));
        if (job === this.page.job()) this.#show({ slice, images, url }, slice.name);
      } catch (error) {
        if (job !== this.page.job()) continue;
        this.fail(error.message);
        break;
      }
    }
    this.loading = false;
    // With no URL, another series is being opened.
    if (this.page.sliceUrl(this.plane)) this.figure.ariaBusy = "false";
  }

  // Shows nothing until the next slice comes.
  clear() {
    this.#show({}, "reading the images…");
    this.figure.ariaBusy = "true";
  }

  fail(why) {
    this.#show({}, "", sentence(why));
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
    this.page.viewChanged();
  }

  get pixelsPerMm() {
    return Math.max(this.canvas.clientWidth, this.canvas.clientHeight) / this.slice.size_mm;
  }

  draw() {
    if (!this.slice) return;
    const { context, slice } = this;
    const scale = this.pixelsPerMm * devicePixelRatio;
    const [half, pixel] = [slice.size_mm / 2, 1 / this.pixelsPerMm];
    this.canvases.forEach((canvas, at) => {
      const own = canvas.getContext("2d", { alpha: false });
      own.setTransform(scale, 0, 0, scale, canvas.width / 2, canvas.height / 2);
      if (this.images[at]) own.drawImage(this.images[at], -half, -half, 2 * half, 2 * half);
    });
    for (const { number, colour, selected, dashed } of this.page.outlines()) {
      if (!slice.outlines[number]) continue;
      Object.assign(context, { strokeStyle: colour, lineWidth: (selected ? 2.2 : 1.2) * pixel, lineJoin: "round" });
      context.setLineDash(dashed ? [4 * pixel, 4 * pixel] : []);
      context.stroke(new Path2D(slice.outlines[number]));
    }
    // Draw the line at which the other view crosses this one, with a gap in the middle.
    const offset = moved(this.page.cursor(), slice.centre_lps_mm, -1);
    const [u, v, gap] = [dot(offset, slice.right), dot(offset, slice.down), 0.27 * slice.size_mm];
    Object.assign(context, { strokeStyle: "#74aede80", lineWidth: pixel });
    context.setLineDash([]);
    const line = (sign) => (this.plane === "axial" ? `M${u} ${sign * gap}V${sign * half}` : `M${sign * gap} ${v}H${sign * half}`);
    context.stroke(new Path2D(line(-1) + line(1)));
  }

  #point(u, v) {
    return moved(moved(this.slice.centre_lps_mm, this.slice.right, u), this.slice.down, v);
  }

  #press(canvas, start) {
    let last = start;
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => {
      const [across, down] = [last.clientX - event.clientX, last.clientY - event.clientY];
      if (!this.slice) return;
      if (last === start && Math.hypot(across, down) < DRAG_PIXELS) return;
      const to = this.#point(across / this.pixelsPerMm, down / this.pixelsPerMm);
      this.page.drag(moved(to, this.slice.centre_lps_mm, -1));
      last = event;
    };
    canvas.onlostpointercapture = () => (canvas.onpointermove = canvas.onpointerup = null);
    canvas.onpointerup = ({ offsetX: x, offsetY: y }) => {
      if (last !== start || !this.slice || canvas !== this.canvas) return;
      const inside = (path) => this.context.isPointInPath(new Path2D(path), x * devicePixelRatio, y * devicePixelRatio);
      const hits = Object.entries(this.slice.outlines).filter(([, path]) => inside(path));
      const [u, v] = [x - canvas.clientWidth / 2, y - canvas.clientHeight / 2].map((each) => each / this.pixelsPerMm);
      this.page.click(this.#point(u, v), hits.map(([number]) => +number));
    };
  }
}
