// The review page: the list of marks, the keys, and the calls that change the review.
import { $, api, say } from "./console.js";
import { Overview } from "./overview.js";
import { View, dot, moved } from "./view.js";

const FIELDS_MM = { close: 150, compared: 100, wide: 380 };
const COLOURS = { undecided: "--warn", candidate: "--candidate", accepted: "--good", rejected: "--bad" };

const start = JSON.parse($("start").textContent);
const pathOf = (job) => `/api/jobs/${job}/review`;
const seriesButtons = [...document.querySelectorAll("#series button")];
const windows = [...document.querySelectorAll("#windows button")];
let { review } = start;
// `job` names the series on screen. `scan` describes it, and is undefined while it is being opened.
let selected, lastJudged, job, scan, overview, cursor, sagittalZ;
let views = [];
let changes = Promise.resolve();
const unsaved = new Map();
const scans = new Map();

const pressed = (button) => button.ariaPressed === "true";
const percent = (score) => (score >= 0.995 ? ">99%" : `${Math.round(100 * score)}%`);
const lowest = Math.min(review.threshold, ...review.marks.filter((mark) => mark.origin === "candidate").map((mark) => mark.score));
const floor = () => lowest + (review.threshold - lowest) * (1 - $("floor").value / 100);
const verdictOf = (mark) => (unsaved.has(mark.number) ? unsaved.get(mark.number).verdict : mark.verdict);
const kindOf = (mark) => verdictOf(mark) ?? (mark.origin === "candidate" ? "candidate" : "undecided");
const shown = () => review.marks.filter((mark) => kindOf(mark) !== "candidate" || mark.score >= floor());
const showsPrior = () => Boolean(review.prior) && pressed($("prior"));
const fieldMm = () => FIELDS_MM[pressed($("zoom")) ? "wide" : showsPrior() ? "compared" : "close"];
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const hasGrown = (mark) => ["new", "larger"].includes(mark.change);
const centreOn = (job, mark) => [mark, ...mark.also_seen].find((seen) => seen.job === job)?.centre_lps_mm;
const seriesName = (job) => seriesButtons.find((button) => +button.dataset.job === job)?.querySelector("b").textContent;
const selectedMark = () => shown().find((mark) => mark.number === selected);
const isOnScreen = (mark) => mark?.job === job && views.length > 0 && views.every((view) => view.slice);

function cell(className, textContent) {
  return Object.assign(document.createElement("span"), { className, textContent });
}

function row(mark) {
  const size = mark.measurements;
  const item = Object.assign(document.createElement("li"), { className: kindOf(mark), onclick: () => select(mark.number) });
  item.ariaCurrent = mark.number === selected;
  const sizes = [size.long_axis_mm, size.short_axis_mm, size.craniocaudal_mm].filter((mm) => mm !== null);
  const byComparison = mark.origin === "reported" && mark.score < review.threshold;
  const figures = [
    ...(mark.diffuse || mark.ivory || byComparison ? [] : [mark.score === null ? "added" : percent(mark.score)]),
    mark.diffuse ? `${size.volume_ml.toFixed(1)} ml` : `${sizes.map(Math.round).join(" × ")} mm`,
    `${mark.diffuse ? "mean " : ""}${Math.round(size.mean_hu)} HU`,
    ...mark.remarks,
  ];
  item.append(
    cell("number", { reported: mark.diffuse ? "•" : mark.number, candidate: "?", added: "+" }[mark.origin]),
    cell("site", capitalised(mark.site)),
    cell("verdict", kindOf(mark) === "undecided" ? "" : kindOf(mark)),
    ...(mark.change ? [cell(hasGrown(mark) ? "change grown" : "change", capitalised(mark.change_text))] : []),
    cell("figures", figures.join(" · ")),
  );
  if (seriesButtons.length) item.querySelector(".site").append(" ", cell("series", seriesName(mark.job).toLowerCase()));
  return item;
}

// A lesion of the prior that is gone. It takes no verdict.
function resolvedRow({ job, centre_lps_mm: centre, site, prior_number: number }) {
  const onclick = () => ((selected = undefined), showSeries(job, () => centre));
  const item = Object.assign(document.createElement("li"), { className: "resolved", onclick });
  item.append(cell("number", "–"), cell("site", capitalised(site)), cell("change", number ? `Resolved; was lesion ${number}` : "Resolved"));
  return item;
}

function vertebraRow({ name, marrow_hu: hu, involved_percent: involved }) {
  const line = Object.assign(document.createElement("tr"), { className: involved ? "warn" : "" });
  const share = involved > 0 && involved < 0.5 ? "<1" : Math.round(involved);
  for (const text of [name, hu === null ? "" : Math.round(hu), `${share}%`]) line.insertCell().textContent = text;
  return line;
}

function signLabel() {
  if (review.outcome === "not_analysed" || shown().some((mark) => kindOf(mark) === "undecided")) return "Sign off";
  const accepted = shown().filter((mark) => kindOf(mark) === "accepted");
  const focal = accepted.filter((mark) => !mark.diffuse).length;
  const lesions = `${focal || "no"} lesion${focal === 1 ? "" : "s"}`;
  if (focal === accepted.length) return `Sign off with ${lesions}`;
  return `Sign off with diffuse sclerosis${focal ? ` and ${lesions}` : ""}`;
}

function nothingFound() {
  if (review.outcome === "not_analysed") return "";
  const where = review.examined ?? "the part examined";
  if (review.missing_images.length) return `Incomplete: no lesion found in ${where}, but images are missing`;
  return `No lesion found in ${where}${review.examined && review.not_examined.length ? ", where examined" : ""}`;
}

function enableVerdicts() {
  $("accept").disabled = $("reject").disabled = !selectedMark() || !isOnScreen(selectedMark());
}

function showList() {
  const count = (kind, marks = shown()) => marks.filter((mark) => kindOf(mark) === kind).length;
  const [open, accepted] = [count("undecided"), count("accepted")];
  const judged = accepted + count("rejected");
  $("summary").textContent = open ? `${open} of ${open + judged} to judge` : judged ? `${accepted} accepted, ${judged - accepted} rejected` : nothingFound();
  $("marks").replaceChildren(...shown().map(row), ...(review.prior?.resolved ?? []).map(resolvedRow));
  if (review.prior) {
    $("change").textContent = review.prior.headline;
    $("change").className = shown().some((mark) => hasGrown(mark) && ["undecided", "accepted"].includes(kindOf(mark))) ? "grown" : "";
    $("trend").textContent = review.prior.sentences.join(" ");
  }
  $("marks").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  $("vertebrae")?.querySelector("tbody").replaceChildren(...review.vertebrae.map(vertebraRow));
  const hidden = count("candidate", review.marks) - count("candidate");
  $("revealed").textContent = `Shown from ${percent(floor())}; ${hidden || "no"} more below`;
  enableVerdicts();
  const signed = review.signed && !unsaved.size;
  $("sign").disabled = open > 0;
  $("sign").hidden = signed;
  $("sign").textContent = signLabel();
  if (review.missing_images.length) $("sign").textContent += " (incomplete)";
  const by = review.signed_by?.split("^").join(", ");
  Object.assign($("signed"), {
    hidden: !by,
    className: signed ? "good" : "warn",
    textContent: signed ? `✓ Signed off by ${by}` : `Changed since ${by} signed it off. Sign off again to send the changes.`,
  });
}

function showPictures() {
  if (!scan) return;
  // The sagittal view stays put while the axial view scrolls, until the axial slice nears its edge.
  if (Math.abs(cursor[2] - sagittalZ) > 0.4 * fieldMm()) sagittalZ = cursor[2];
  const rings = shown().map((mark) => ({ number: mark.number, centre: centreOn(job, mark), kind: kindOf(mark), selected: mark.number === selected }));
  overview.draw(rings.filter((ring) => ring.centre), cursor);
  for (const view of views) {
    view.load();
    view.draw();
  }
}

function show() {
  showList();
  showPictures();
}

function goTo(point) {
  [cursor, sagittalZ] = [point, point[2]];
  show();
}

function fetchScan(job) {
  if (!scans.has(job)) {
    scans.set(job, api("GET", `${pathOf(job)}/scan`));
    scans.get(job).catch(() => scans.delete(job));
  }
  return scans.get(job);
}

// Shows a job's series at the point that `where` returns. The views are empty while it is being opened.
let latestRequest;
async function showSeries(wanted, where) {
  const request = (latestRequest = {});
  if (wanted !== job || !scan) {
    [job, scan] = [wanted, undefined];
    for (const button of seriesButtons) button.ariaPressed = +button.dataset.job === job;
    for (const view of views) view.clear();
    $("overview").firstElementChild.replaceChildren();
    showList();
    try {
      const opened = await fetchScan(wanted);
      if (request !== latestRequest) return;
      scan = opened;
    } catch (error) {
      if (request === latestRequest) views.forEach((view) => view.fail(error.message));
      return;
    }
    overview = new Overview($("overview").firstElementChild, pathOf(job), scan.overview, page);
  }
  goTo(where());
}

function canalNear(z) {
  return scan.canal_lps_mm.reduce((best, each) => (Math.abs(each[2] - z) < Math.abs(best[2] - z) ? each : best));
}

const bodyAt = ([x, y], z) => [x, y - 12, z];

// Stays on the selected lesion if the other series shows it too, and else as near to the present height as it reaches.
function switchSeries(wanted) {
  return showSeries(wanted, () => {
    const canal = cursor ? canalNear(cursor[2]) : scan.canal_lps_mm[scan.canal_lps_mm.length >> 1];
    return (selectedMark() && centreOn(wanted, selectedMark())) ?? bodyAt(canal, canal[2]);
  });
}

function nextSeries() {
  seriesButtons[(seriesButtons.findIndex(pressed) + 1) % seriesButtons.length]?.click();
}

function select(number) {
  selected = number;
  const mark = review.marks[number - 1];
  return showSeries(mark.job, () => mark.centre_lps_mm);
}

function step(by) {
  const marks = shown();
  const at = marks.findIndex((mark) => mark.number === selected);
  if (marks.length) select(marks.at(at < 0 ? 0 : (at + by) % marks.length).number);
}

// Changes are sent one at a time, each with the review's version from the previous response.
function change(method, suffix, body, then = () => {}) {
  // Taken now, as a click belongs to the series that was on screen.
  const path = pathOf(job ?? start.job);
  changes = changes.then(async () => {
    try {
      review = await api(method, path + suffix, { ...body, version: review.version });
      then(true);
    } catch (error) {
      then(false);
      say(error.message, "bad", 10000);
      const fresh = await api("GET", path).catch(() => review);
      if (fresh.version !== review.version) {
        // The review was changed elsewhere, so the changes still queued are dropped by reloading.
        say(`${error.message}. Loading it again…`, "bad", 0);
        return new Promise(() => setTimeout(() => location.reload(), 2500));
      }
    }
    show();
  });
}

function judge(number, verdict) {
  const pending = { verdict };
  unsaved.set(number, pending);
  change("PUT", `/marks/${number}`, pending, () => unsaved.get(number) === pending && unsaved.delete(number));
}

function judgeAndMoveOn(verdict) {
  const marks = shown();
  const at = marks.findIndex((mark) => mark.number === selected);
  if (at < 0) return;
  // A mark is judged only on its own series, so the key first brings that back.
  if (!isOnScreen(marks[at])) return void select(selected);
  judge((lastJudged = selected), verdict);
  const next = [...marks.slice(at), ...marks.slice(0, at)].find((mark) => !verdictOf(mark));
  next ? select(next.number) : show();
}

// Diffuse sclerosis is one finding, so a reader need not judge each vertebra of it in turn.
function judgeDiffuse(verdict) {
  for (const mark of review.marks) if (mark.diffuse && verdictOf(mark) !== verdict) judge(mark.number, verdict);
  const next = shown().find((mark) => kindOf(mark) === "undecided");
  next ? select(next.number) : show();
}

function undo() {
  const mark = review.marks[selected - 1];
  const number = mark && verdictOf(mark) ? selected : lastJudged;
  if (!number) return;
  judge(number, review.marks[number - 1].origin === "added" ? "rejected" : null);
  select(number);
}

function slowChange(waiting, suffix, body, done) {
  const page = document.querySelector("main").classList;
  if (page.contains("busy")) return;
  page.add("busy");
  say(waiting, "", 0);
  change("POST", suffix, body, (succeeded) => {
    page.remove("busy");
    say("");
    if (succeeded) done();
  });
}

const page = {
  select,
  job: () => job,
  cursor: () => cursor,
  viewChanged: enableVerdicts,
  sliceUrl(plane) {
    if (!scan) return;
    const { level, width } = windows.find(pressed).dataset;
    const [x, y, z] = [cursor[0], cursor[1], plane === "axial" ? cursor[2] : sagittalZ].map((value) => value.toFixed(2));
    const query = { plane, x, y, z, size_mm: fieldMm(), level, width, marks: review.marks.length, prior: showsPrior() };
    return `${pathOf(job)}/slice?${new URLSearchParams(query)}`;
  },
  outlines() {
    const style = getComputedStyle(document.body);
    return (pressed($("outlines")) ? shown() : []).map((mark) => ({
      number: mark.number,
      colour: style.getPropertyValue(COLOURS[kindOf(mark)]),
      selected: mark.number === selected,
      dashed: kindOf(mark) === "rejected",
    }));
  },
  scroll(plane, by) {
    if (!scan) return;
    if (plane === "axial") {
      const above = scan.heights_mm.map((height) => height - dot(cursor, scan.normal));
      const nearest = above.reduce((best, each, z) => (Math.abs(each) < Math.abs(above[best]) ? z : best), 0);
      cursor = moved(cursor, scan.normal, above[nearest + by] ?? above[nearest]);
    } else {
      cursor = moved(cursor, [1, 0, 0], by * Math.max(1, scan.pixel_mm));
    }
    showPictures();
  },
  drag(offset) {
    cursor = moved(cursor, offset, 1);
    sagittalZ += offset[2];
    showPictures();
  },
  goToHeight(z) {
    if (scan) goTo(bodyAt(canalNear(z), z));
  },
  click(point, hits) {
    const hit = shown().find((mark) => hits.includes(mark.number) && kindOf(mark) !== "rejected");
    if (hit) return select(hit.number);
    slowChange("outlining…", "/marks", { point_lps_mm: point }, () => select((lastJudged = review.selected)));
  },
};

$("sign").onclick = () => slowChange("signing off…", "/sign-off", {}, () => say("signed off", "good"));
window.onbeforeunload = (event) => void (unsaved.size && event.preventDefault());
selected = (shown().find((mark) => !mark.verdict) ?? shown()[0])?.number;
showList();

if (review.outcome !== "not_analysed") {
  $("accept").onclick = () => judgeAndMoveOn("accepted");
  $("reject").onclick = () => judgeAndMoveOn("rejected");
  $("accept-diffuse")?.addEventListener("click", () => judgeDiffuse("accepted"));
  $("reject-diffuse")?.addEventListener("click", () => judgeDiffuse("rejected"));
  $("floor").oninput = show;
  // Drop the focus after a drag, so that the arrow keys scroll the images again.
  $("floor").onpointerup = () => $("floor").blur();
  for (const button of [$("outlines"), $("zoom")]) {
    button.onclick = () => ((button.ariaPressed = !pressed(button)), showPictures());
  }
  $("prior")?.addEventListener("click", () => {
    $("prior").ariaPressed = document.querySelector("main").classList.toggle("compared");
    showPictures();
  });
  for (const button of windows) {
    button.onclick = () => (windows.forEach((each) => (each.ariaPressed = each === button)), showPictures());
  }
  for (const button of seriesButtons) button.onclick = () => switchSeries(+button.dataset.job);
  views = [$("axial"), $("sagittal")].map((figure) => new View(figure, page));
  const scroll = (by) => page.scroll(views[1].isHovered ? "sagittal" : "axial", by);
  const keys = {
    a: $("accept").onclick, r: $("reject").onclick, u: undo, s: nextSeries, o: $("outlines").onclick, z: $("zoom").onclick,
    p: () => $("prior")?.click(),
    arrowright: () => step(1), arrowleft: () => step(-1), arrowup: () => scroll(1), arrowdown: () => scroll(-1),
    ...Object.fromEntries(windows.map((button, index) => [index + 1, button.onclick])),
  };
  document.onkeydown = (event) => {
    const key = event.key.toLowerCase();
    const arrow = key.startsWith("arrow");
    if (!keys[key] || event.ctrlKey || event.metaKey || event.altKey || (arrow && event.target === $("floor"))) return;
    event.preventDefault();
    // Ignore auto-repeat except for arrows, or a held key would judge lesions unseen.
    if (arrow || !event.repeat) keys[key]();
  };
  await (selected ? select(selected) : switchSeries(start.job));
  // The other series with marks are decoded while the reader looks at the first.
  for (const other of new Set(shown().map((mark) => mark.job))) await fetchScan(other).catch(() => {});
}
