// The side panel: the list of marks, the table of vertebrae, and the state of the sign-off.
import { $, capitalised } from "../console.js";

const hasGrown = (mark) => ["new", "larger"].includes(mark.change);
const cell = (className, textContent) => Object.assign(document.createElement("span"), { className, textContent });

export class Panel {
  // `on` handles select(mark) and selectResolved(lesion).
  constructor(saving, marks, on) {
    Object.assign(this, { saving, marks, on });
  }

  show() {
    const { marks } = this;
    const { prior, vertebrae } = this.saving.review;
    $("summary").textContent = this.#summary();
    const resolved = (prior?.resolved ?? []).map((lesion) => this.#resolvedRow(lesion));
    $("marks").replaceChildren(...marks.shown.map((mark) => this.#row(mark)), ...resolved);
    $("marks").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    if (prior) {
      $("change").textContent = prior.headline;
      $("change").className = [...marks.ofKind("undecided"), ...marks.ofKind("accepted")].some(hasGrown) ? "grown" : "";
      $("trend").textContent = prior.sentences.join(" ");
    }
    $("vertebrae")?.querySelector("tbody").replaceChildren(...vertebrae.map(vertebraRow));
    if ($("examined")) $("examined").textContent = this.saving.review.examined;
    if ($("diffuse-in")) $("diffuse-in").textContent = this.saving.review.diffuse_in;
    const least = marks.leastScore >= 0.995 ? ">99" : Math.round(100 * marks.leastScore);
    $("revealed").textContent = `Shown from ${least}%; ${marks.all.length - marks.shown.length || "no"} more below`;
    this.#showSignOff();
  }

  #row(mark) {
    const kind = this.marks.kindOf(mark);
    const item = Object.assign(document.createElement("li"), { className: kind, onclick: () => this.on.select(mark) });
    item.ariaCurrent = mark.number === this.marks.selectedNumber;
    // A lesion has the number that the PACS shows, and no other.
    const number = mark.diffuse ? "•" : (mark.result_number ?? { accepted: "+", rejected: "–" }[kind] ?? "?");
    const site = cell("site", capitalised(mark.site));
    const series = document.querySelector(`#series [data-job="${mark.job}"] b`);
    if (series) site.append(" ", cell("series", series.textContent.toLowerCase()));
    const figures = cell("figures", "");
    const parts = [...mark.figures, ...(mark.mended ? ["outline changed"] : []), ...mark.remarks];
    figures.append(...parts.flatMap((part, at) => [cell("tight", at < parts.length - 1 ? `${part} ·` : part), " "]));
    item.append(
      cell("number", number),
      site,
      cell("verdict", this.saving.isPending(mark) ? "saving…" : kind === "undecided" ? "" : kind),
      ...(mark.change ? [cell(hasGrown(mark) ? "change grown" : "change", capitalised(mark.change_text))] : []),
      figures,
    );
    return item;
  }

  // A lesion of the prior that is gone. It takes no verdict.
  #resolvedRow(lesion) {
    const item = Object.assign(document.createElement("li"), { className: "resolved", onclick: () => this.on.selectResolved(lesion) });
    const change = lesion.prior_number ? `Resolved; was lesion ${lesion.prior_number}` : "Resolved";
    item.append(cell("number", "–"), cell("site", capitalised(lesion.site)), cell("change", change));
    return item;
  }

  #summary() {
    const [open, accepted, rejected] = ["undecided", "accepted", "rejected"].map((kind) => this.marks.ofKind(kind).length);
    if (open) return `${open} of ${open + accepted + rejected} to judge`;
    return accepted + rejected ? `${accepted} accepted, ${rejected} rejected` : nothingFound(this.saving.review);
  }

  #showSignOff() {
    const { review, pending, isBusy } = this.saving;
    const isSigned = review.signed && !pending.length;
    const isSigning = pending.some((step) => step.path === "/sign-off");
    Object.assign($("sign"), {
      hidden: isSigned,
      disabled: isBusy || this.marks.ofKind("undecided").length > 0,
      textContent: isSigning ? "Signing off…" : this.#signLabel() + (review.missing_images.length ? " (incomplete)" : ""),
    });
    const by = review.signed_by?.split("^").join(", ");
    Object.assign($("signed"), {
      hidden: !by,
      className: isSigned ? "good" : "warn",
      textContent: isSigned ? `✓ Signed off by ${by}` : `Changed since ${by} signed it off. Sign off again to send the changes.`,
    });
  }

  #signLabel() {
    if (this.saving.review.outcome === "not_analysed" || this.marks.ofKind("undecided").length) return "Sign off";
    const accepted = this.marks.ofKind("accepted");
    const focal = accepted.filter((mark) => !mark.diffuse).length;
    const lesions = `${focal || "no"} lesion${focal === 1 ? "" : "s"}`;
    if (focal === accepted.length) return `Sign off with ${lesions}`;
    return `Sign off with diffuse sclerosis${focal ? ` and ${lesions}` : ""}`;
  }
}

function vertebraRow({ name, marrow_hu: hu, involved_percent: involved, involved_text: share }) {
  const line = Object.assign(document.createElement("tr"), { className: involved ? "warn" : "" });
  for (const text of [name, hu === null ? "" : Math.round(hu), share]) line.insertCell().textContent = text;
  return line;
}

function nothingFound(review) {
  if (review.outcome === "not_analysed") return "";
  const where = review.examined ?? "the part examined";
  if (review.missing_images.length) return `Incomplete: no lesion found in ${where}, but images are missing`;
  return `No lesion found in ${where}${review.examined && review.not_examined.length ? ", where examined" : ""}`;
}
