// Accepting and rejecting. A mark is judged only while the reader can see it.
import { $, say } from "../console.js";
import { nameOf } from "./marks.js";

const VERBS = { accepted: "accept", rejected: "reject" };

export class Verdicts {
  constructor(saving, marks, viewer, select) {
    Object.assign(this, { saving, marks, viewer, select });
    // The second click of a double click would land on the next lesion.
    const once = (judge) => (event) => event.detail > 1 || judge();
    for (const [verdict, verb] of Object.entries(VERBS)) {
      $(verb).onclick = once(() => this.judge(verdict));
      $(`${verb}-diffuse`)?.addEventListener("click", once(() => this.#judgeDiffuse(verdict)));
    }
  }

  get #canJudge() {
    return !this.saving.isBusy && this.viewer.shows(this.marks.selected);
  }

  enable() {
    for (const verb of Object.values(VERBS)) {
      $(verb).disabled = !this.#canJudge;
      if ($("diffuse")) $(`${verb}-diffuse`).disabled = this.saving.isBusy || !this.viewer.views.every((view) => view.slice);
    }
  }

  judge(verdict) {
    const mark = this.marks.selected;
    if (!mark || this.saving.isOutdated) return;
    if (!this.#canJudge) return this.#bringBack(mark);
    if (this.saving.verdictOf(mark) !== verdict) this.#take(`/marks/${mark.number}`, verdict, [mark], nameOf(mark));
    this.#moveOn();
  }

  // Diffuse sclerosis is one finding, so a reader who has seen one of its vertebrae need not judge each in turn.
  #judgeDiffuse(verdict) {
    const diffuse = this.marks.all.filter((mark) => mark.diffuse);
    if (!this.marks.selected?.diffuse || !this.#canJudge) return this.#bringBack(diffuse[0]);
    this.#take("/diffuse", verdict, diffuse, "all the diffuse sclerosis");
    this.#moveOn();
  }

  #bringBack(mark) {
    say(`no verdict was given, as ${nameOf(mark)} was not on screen yet`, "warn", 3000);
    this.select(mark);
  }

  #take(path, verdict, marks, name) {
    const numbers = marks.map((mark) => mark.number);
    this.saving.take({ method: "PUT", path, body: { verdict }, verdict, numbers, what: `${VERBS[verdict]} ${name}` });
  }

  #moveOn() {
    const next = this.marks.nextToJudge();
    if (next) this.select(next);
  }
}
