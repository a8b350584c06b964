// Adding, mending and removing outlines, correcting a level, and undo. With no tool chosen, the pointer changes nothing.
import { $, say } from "../console.js";
import { rounded } from "./geometry.js";
import { nameOf } from "./marks.js";

const TOOLS = ["add", "redraw", "level"];

export class Tools {
  // One of TOOLS, or empty.
  chosen = "";

  constructor(saving, marks, viewer, select) {
    Object.assign(this, { saving, marks, viewer, select });
    for (const tool of TOOLS) $(tool).onclick = () => this.choose(this.chosen === tool ? "" : tool);
    for (const how of ["grow", "shrink"]) $(how).onclick = () => this.#mend(how, how);
    $("erase").onclick = () => this.#erase(viewer.active);
    $("remove").onclick = () => this.#remove();
    $("undo").onclick = () => this.#undo();
    $("new-level").form.onsubmit = (event) => {
      event.preventDefault();
      this.#correctLevel($("new-level").value, event.submitter === $("recount"));
    };
  }

  get draws() {
    return this.chosen === "add" || this.chosen === "redraw";
  }

  choose(tool) {
    const { viewer, marks } = this;
    this.chosen = tool;
    for (const each of TOOLS) $(each).ariaPressed = each === tool;
    for (const hint of document.querySelectorAll(".hint")) hint.hidden = hint.dataset.tool !== tool;
    document.querySelector("main").classList.toggle("drawing", this.draws);
    if (tool === "level") {
      $("new-level").value = marks.selected.place.level ?? "";
      $("new-level").focus();
    } else $("new-level").blur();
    viewer.isDrawing = tool === "redraw";
    if (viewer.isDrawing) viewer.centre = viewer.cursor;
    viewer.show();
  }

  enable() {
    const { saving, viewer } = this;
    const mark = this.marks.selected;
    const isHere = !saving.isOutdated && Boolean(viewer.scan) && mark?.job === viewer.job;
    $("add").disabled = saving.isOutdated || !viewer.scan;
    for (const id of ["grow", "shrink", "redraw", "level"]) $(id).disabled = !isHere;
    $("relevel").disabled = Boolean(mark?.diffuse || mark?.ivory);
    $("remove").disabled = saving.isBusy || !mark || (mark.origin !== "added" && !saving.verdictOf(mark));
    $("remove").lastElementChild.textContent = !mark || mark.origin === "added" ? "Remove" : "Clear";
    $("remove").title = mark?.origin === "added" ? "Remove this lesion" : "Take back the verdict";
    $("erase").lastElementChild.textContent = viewer.active.plane;
    const undone = saving.pending.at(-1)?.what ?? saving.review.undo;
    Object.assign($("undo"), { disabled: saving.isOutdated || !undone, title: undone ? `Undo: ${undone}` : "" });
    if (this.chosen && $(this.chosen).disabled) this.choose("");
  }

  clicked(view, point, isOnScan) {
    const { marks, viewer } = this;
    const numbers = view.marksAt(point);
    const under = marks.shown.filter((mark) => numbers.includes(mark.number));
    const standing = under.find((mark) => marks.kindOf(mark) !== "rejected");
    if (this.chosen === "add" && isOnScan && !standing) return this.#add({ point_lps_mm: rounded(view.inPatient(point)) });
    if (this.chosen !== "redraw" && under.length) {
      marks.selectedNumber = (standing ?? under[0]).number;
      this.choose("");
    }
    viewer.pointTo(view.inPatient(point));
    this.saving.changed();
  }

  drawn(view, points) {
    const polygon = points.map((point) => rounded(view.inPatient(point)));
    const drawing = { plane: view.plane, point_lps_mm: view.slice.centre_lps_mm, polygon_lps_mm: polygon, scroll_step_mm: this.viewer.scrollStepMm };
    if (this.chosen === "add") this.#add({ drawing });
    else if (this.chosen === "redraw") this.#mend(drawing, "redraw");
  }

  #erase(view) {
    if (this.chosen !== "redraw") return;
    if (view.isCurrent) this.drawn(view, []);
    else say("nothing was erased, as the slice was not on screen yet", "warn");
  }

  async #add(body) {
    // The second click of a double click needs no answer.
    if (this.saving.isBusy) return body.drawing && say("the last step was still being saved: draw again", "warn");
    if (!(await this.saving.take({ method: "POST", job: this.viewer.job, path: "/marks", body, isOutline: true, what: "add a lesion" }))) return;
    this.choose("");
    this.#goToChanged();
    // A drawing is one slice of a lesion, so the reader goes on with the next.
    if (body.drawing) this.choose("redraw");
  }

  #mend(how, verb) {
    const mark = this.marks.selected;
    this.saving.take({ method: "POST", path: `/marks/${mark.number}/outline`, body: { how }, isOutline: true, what: `${verb} ${nameOf(mark)}` });
  }

  // An added lesion goes. Any other mark stays, and loses its verdict.
  #remove() {
    const mark = this.marks.selected;
    const path = `/marks/${mark.number}`;
    if (mark.origin === "added") this.saving.take({ method: "POST", path: `${path}/remove`, what: `remove ${nameOf(mark)}` });
    else this.saving.take({ method: "PUT", path, body: { verdict: null }, what: `take back the verdict on ${nameOf(mark)}` });
  }

  #correctLevel(level, recount) {
    const mark = this.marks.selected;
    this.choose("");
    this.saving.take({ method: "PUT", path: `/marks/${mark.number}/level`, body: { level, recount }, what: `put ${nameOf(mark)} in ${level}` });
  }

  async #undo() {
    if (!(await this.saving.take({ method: "POST", path: "/undo", what: "undo" }))) return;
    if (this.saving.review.selected !== this.marks.selectedNumber || !this.viewer.isDrawing) this.#goToChanged();
  }

  #goToChanged() {
    const mark = this.marks.shown.find((each) => each.number === this.saving.review.selected);
    if (mark) this.select(mark);
  }
}
