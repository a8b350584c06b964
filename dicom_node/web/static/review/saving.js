// The review as the node has it, and the steps on their way there. A step is saved, waits, or is reported as not saved.
import { api, say } from "../console.js";

export const RETRY_MS = 2000;
export const pathOf = (job) => `/api/jobs/${job}/review`;

const resultOf = (review) => review.version.split(".")[0];

export class Saving {
  // Steps that the node has not confirmed, oldest first.
  pending = [];
  // Each refusal that the reader has not dismissed: `lost`, the steps in words, and `why`.
  refusals = [];
  isOffline = false;
  // Whether the study has another result by now, so that nothing more can be saved from this page.
  isOutdated = false;

  constructor(job, review, changed) {
    Object.assign(this, { job, review, changed });
  }

  // A verdict is shown at once. Whatever else waits has an outcome that only the node knows.
  get isBusy() {
    return this.isOutdated || this.pending.some((step) => !step.verdict);
  }

  verdictOf(mark) {
    const step = this.pending.findLast((each) => each.numbers?.includes(mark.number));
    return step ? step.verdict : mark.verdict;
  }

  isPending(mark) {
    return this.pending.some((step) => step.numbers?.includes(mark.number));
  }

  // `step` has `method`, `path` and `what`, and may have `body`, `job`, `isOutline`, and a `verdict` on the marks `numbers`.
  // Resolves to whether it was saved.
  take(step) {
    // What was said of an earlier step would be taken to be about this one.
    say("");
    return new Promise((done) => {
      const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
      if (this.pending.push({ ...step, id, done }) === 1) this.#sendAll();
      this.changed();
    });
  }

  // One at a time, each with the version in the previous answer. Its ID makes it safe to send a step again.
  async #sendAll() {
    for (let step; (step = this.pending[0]); ) {
      try {
        const body = { ...step.body, version: this.review.version, step_id: step.id };
        this.review = await api(step.method, pathOf(step.job ?? this.job) + step.path, body);
        this.isOffline = false;
        this.pending.shift().done(true);
      } catch (error) {
        this.isOffline = !error.status;
        if (error.status) await this.#refused(error.message);
      }
      this.changed();
      if (this.isOffline) await new Promise((waited) => setTimeout(waited, RETRY_MS));
    }
  }

  // The later steps go too, as the reader took them believing that this one stood.
  async #refused(why) {
    const before = this.review;
    try {
      const fresh = await api("GET", pathOf(this.job));
      if (resultOf(fresh) === resultOf(before)) this.review = fresh;
      else this.isOutdated = true;
    } catch (error) {
      this.isOutdated = error.status === 409;
    }
    const lost = this.pending.splice(0);
    const isClash = this.isOutdated || this.review.version !== before.version;
    // A passing message will do only for a single outline that could not be made, as the reader is watching for it.
    if (isClash || lost.length > 1 || !lost[0].isOutline) this.refusals.push({ lost: lost.map((step) => step.what), why });
    else say(why, "bad", 10000);
    for (const step of lost) step.done(false);
  }
}
