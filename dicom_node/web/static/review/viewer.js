// The pictures of one series: the overview, and three planes that cross at one point, the cursor.
import { $, api, isPressed } from "../console.js";
import { difference, dot, moved, rounded } from "./geometry.js";
import { centreOn } from "./marks.js";
import { Overview } from "./overview.js";
import { RETRY_MS, pathOf } from "./saving.js";
import { View } from "./view.js";

const FIELDS_MM = { drawing: 80, compared: 100, close: 150, wide: 380 };
const COLOURS = { undecided: "--warn", candidate: "--candidate", accepted: "--good", rejected: "--bad" };
// The views stay put while the cursor moves, until it is this share of the field away from their middle.
const RECENTRE_SHARE = 0.25;
const CANAL_TO_BODY_MM = 12;

export class Viewer {
  // The series on screen, and its description, which is undefined while it is being opened.
  job;
  scan;
  // Where the planes cross, and the middle of what they show.
  cursor;
  centre;
  isDrawing = false;
  // Whether all three planes have been drawn since the last jump, or the last change of an outline.
  #isSettled = false;
  #outlines = { key: "", version: 0 };
  #scans = new Map();
  #latestRequest;

  // `on` handles select(mark) and changed().
  constructor(marks, on) {
    Object.assign(this, { marks, on, views: ["axial", "sagittal", "coronal"].map((plane) => new View(plane, this)) });
    // The view that was last scrolled, pressed or enlarged.
    this.active = this.views[0];
  }

  get pointedAt() {
    return this.views.find((view) => view.isHovered) ?? this.active;
  }

  get scrollStepMm() {
    return Math.max(1, this.scan.pixel_mm);
  }

  // Whether the reader can see a mark as it now is, on the series on which it was measured.
  shows(mark) {
    return this.#isSettled && mark?.job === this.job && this.views.some((view) => view.shows(mark));
  }

  viewChanged() {
    if (!this.views.every((view) => view.slice)) this.#isSettled = false;
    else if (this.views.every((view) => view.isCurrent)) this.#isSettled = true;
    this.on.changed();
  }

  show() {
    if (!this.scan) return;
    const { marks, job } = this;
    // Sorted, as the page and the API list the measurements in different orders.
    const key = JSON.stringify(marks.saving.review.marks.map((mark) => [mark.number, mark.centre_lps_mm, Object.entries(mark.measurements).sort()]));
    if (key !== this.#outlines.key) [this.#outlines, this.#isSettled] = [{ key, version: this.#outlines.version + 1 }, false];
    const rings = marks.shown.map((mark) => ({ mark, centre: centreOn(job, mark), kind: marks.kindOf(mark), selected: mark.number === marks.selectedNumber }));
    const picture = `${pathOf(job)}/overview.png?${new URLSearchParams(marks.saving.review.count ?? {})}`;
    this.overview.draw(picture, rings.filter((ring) => ring.centre), this.cursor);
    for (const view of this.views) {
      view.load();
      view.draw();
    }
    this.viewChanged();
  }

  sliceUrl(plane) {
    if (!this.scan) return;
    const normal = this.#normalOf(plane);
    const [x, y, z] = rounded(moved(this.centre, normal, dot(difference(this.cursor, this.centre), normal)));
    const { level, width } = document.querySelector("#windows [aria-pressed=true]").dataset;
    const query = { plane, x, y, z, size_mm: this.#fieldMm, level, width, outlines: this.#outlines.version, prior: isPressed($("prior")) };
    return `${pathOf(this.job)}/slice?${new URLSearchParams(query)}`;
  }

  outlineStyles() {
    const { marks } = this;
    const style = getComputedStyle(document.body);
    return (isPressed($("outlines")) ? marks.shown : []).map((mark) => ({
      number: mark.number,
      colour: style.getPropertyValue(COLOURS[marks.kindOf(mark)]),
      pixels: mark.number === marks.selectedNumber ? 2.2 : 1.2,
      dashed: marks.kindOf(mark) === "rejected",
    }));
  }

  // Shows a job's series at the point that `where` returns. The views are empty while it is being opened.
  async open(job, where) {
    const request = (this.#latestRequest = {});
    if (job !== this.job || !this.scan) {
      Object.assign(this, { job, scan: undefined });
      for (const button of document.querySelectorAll("#series button")) button.ariaPressed = +button.dataset.job === job;
      for (const view of this.views) view.clear();
      $("overview").firstElementChild.replaceChildren();
      try {
        const scan = await this.fetchScan(job);
        if (request !== this.#latestRequest) return;
        this.scan = scan;
      } catch (error) {
        if (request !== this.#latestRequest) return;
        for (const view of this.views) view.fail(error.message);
        if (!error.status) setTimeout(() => request === this.#latestRequest && this.open(job, where), RETRY_MS);
        return;
      }
      const goToHeight = (z) => this.#jump(this.#bodyNear(z, z));
      this.overview = new Overview($("overview").firstElementChild, this.scan.overview, { select: this.on.select, goToHeight });
    }
    this.#jump(where());
  }

  // Stays on the selected lesion if that series shows it too, and else as near to the present height as it reaches.
  openSeries(job) {
    return this.open(job, () => {
      const canal = this.scan.canal_lps_mm;
      const { selected } = this.marks;
      return (selected && centreOn(job, selected)) ?? this.#bodyNear((this.cursor ?? canal[canal.length >> 1])[2]);
    });
  }

  fetchScan(job) {
    if (!this.#scans.has(job)) {
      this.#scans.set(job, api("GET", `${pathOf(job)}/scan`));
      this.#scans.get(job).catch(() => this.#scans.delete(job));
    }
    return this.#scans.get(job);
  }

  // Moves the other two planes to a point of this one, which itself stays still.
  pointTo(point) {
    [this.cursor, this.#isSettled] = [point, false];
    this.show();
  }

  scroll(view, by) {
    if (!this.scan) return;
    const normal = this.#normalOf(view.plane);
    let stepMm = by * this.scrollStepMm;
    if (view.plane === "axial") {
      const above = this.scan.heights_mm.map((height) => height - dot(this.cursor, normal));
      const nearest = above.reduce((best, each, z) => (Math.abs(each) < Math.abs(above[best]) ? z : best), 0);
      stepMm = above[nearest + by] ?? above[nearest];
    }
    this.cursor = moved(this.cursor, normal, stepMm);
    const awayMm = dot(difference(this.cursor, this.centre), normal);
    if (Math.abs(awayMm) > RECENTRE_SHARE * this.#fieldMm) this.centre = moved(this.centre, normal, awayMm);
    this.activate(view);
    this.show();
  }

  pan(offset) {
    this.centre = moved(this.centre, offset, 1);
    this.show();
  }

  activate(view) {
    this.active = view;
    this.on.changed();
  }

  // Gives one plane all the room, or ends that.
  enlarge(view) {
    const { dataset } = document.querySelector("main");
    if (dataset.enlarged) delete dataset.enlarged;
    else dataset.enlarged = view.plane;
    this.activate(view);
    this.show();
  }

  #jump(point) {
    this.centre = point;
    this.pointTo(point);
  }

  #normalOf(plane) {
    return { axial: this.scan.normal, sagittal: [1, 0, 0], coronal: [0, 1, 0] }[plane];
  }

  get #fieldMm() {
    const areSmall = isPressed($("prior")) && !document.querySelector("main").dataset.enlarged;
    return FIELDS_MM[isPressed($("zoom")) ? "wide" : this.isDrawing ? "drawing" : areSmall ? "compared" : "close"];
  }

  // A point of the vertebral body, by the examined section that is nearest to a height. It lies at `atZ`, if given.
  #bodyNear(z, atZ) {
    const canal = this.scan.canal_lps_mm.reduce((best, each) => (Math.abs(each[2] - z) < Math.abs(best[2] - z) ? each : best));
    return [canal[0], canal[1] - CANAL_TO_BODY_MM, atZ ?? canal[2]];
  }
}
