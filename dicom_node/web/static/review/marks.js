// Which marks the page shows, in which order, and which one is selected.

export class Marks {
  selectedNumber;
  // How far the slider reveals the candidates under the threshold, from 0 to 1.
  revealed = 0;

  constructor(saving) {
    this.saving = saving;
  }

  // After a sign-off, in the order of the signed result.
  get all() {
    const { marks, signed_by: signedBy } = this.saving.review;
    const rank = (mark) => mark.result_number ?? marks.length + mark.number;
    return signedBy ? [...marks].sort((a, b) => rank(a) - rank(b)) : marks;
  }

  get leastScore() {
    const { marks, threshold } = this.saving.review;
    const lowest = Math.min(threshold, ...marks.filter((mark) => mark.origin === "candidate").map((mark) => mark.score));
    return lowest + (threshold - lowest) * (1 - this.revealed);
  }

  get shown() {
    const { leastScore } = this;
    const isWorkedOn = (mark) => mark.mended || mark.result_number !== null;
    return this.all.filter((mark) => this.kindOf(mark) !== "candidate" || mark.score >= leastScore || isWorkedOn(mark));
  }

  get selected() {
    return this.shown.find((mark) => mark.number === this.selectedNumber);
  }

  // "accepted", "rejected", "undecided" or "candidate".
  kindOf(mark) {
    return this.saving.verdictOf(mark) ?? (mark.origin === "candidate" ? "candidate" : "undecided");
  }

  ofKind(kind) {
    return this.shown.filter((mark) => this.kindOf(mark) === kind);
  }

  // The mark so many places from the selected one, round the ends of the list.
  neighbour(by) {
    const { shown } = this;
    const at = shown.indexOf(this.selected);
    return shown.at(at < 0 ? 0 : (at + by) % shown.length);
  }

  nextToJudge() {
    const { shown } = this;
    const at = Math.max(0, shown.indexOf(this.selected));
    return [...shown.slice(at), ...shown.slice(0, at)].find((mark) => !this.saving.verdictOf(mark));
  }
}

export const centreOn = (job, mark) => [mark, ...mark.also_seen].find((seen) => seen.job === job)?.centre_lps_mm;
export const nameOf = (mark) => `${mark.result_number && !mark.diffuse ? `lesion ${mark.result_number}` : "the mark"} (${mark.site})`;
