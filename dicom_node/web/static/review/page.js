// The review page: it joins the parts, and shows them again whenever the review changes.
import { $, isPressed, say } from "../console.js";
import { listenToKeys } from "./keys.js";
import { Marks } from "./marks.js";
import { showNotices } from "./notices.js";
import { Panel } from "./panel.js";
import { listenToPointer } from "./pointer.js";
import { Saving } from "./saving.js";
import { Tools } from "./tools.js";
import { Verdicts } from "./verdicts.js";
import { Viewer } from "./viewer.js";

const start = JSON.parse($("start").textContent);
const main = document.querySelector("main");
const saving = new Saving(start.job, start.review, show);
const marks = new Marks(saving);
const panel = new Panel(saving, marks, { select, selectResolved });
// A scan that was not analysed has no pictures, and can only be signed off.
const viewer = $("axial") && new Viewer(marks, { select, changed: enableButtons });
const verdicts = viewer && new Verdicts(saving, marks, viewer, select);
const tools = viewer && new Tools(saving, marks, viewer, select);

function show() {
  main.classList.toggle("busy", saving.isBusy && !saving.isOutdated);
  showNotices(saving);
  panel.show();
  viewer?.show();
  enableButtons();
}

function enableButtons() {
  verdicts?.enable();
  tools?.enable();
}

function select(mark) {
  if (!mark) return;
  if (mark.number !== marks.selectedNumber) tools.choose("");
  marks.selectedNumber = mark.number;
  const opening = viewer.open(mark.job, () => mark.centre_lps_mm);
  show();
  return opening;
}

function selectResolved({ job, centre_lps_mm: centre }) {
  marks.selectedNumber = undefined;
  viewer.open(job, () => centre);
  show();
}

function listenToDisplayControls() {
  const [windows, series] = ["#windows", "#series"].map((group) => [...document.querySelectorAll(`${group} button`)]);
  for (const button of [$("outlines"), $("zoom"), $("prior")].filter(Boolean)) {
    button.onclick = () => {
      button.ariaPressed = !isPressed(button);
      main.classList.toggle("compared", isPressed($("prior")));
      viewer.show();
    };
  }
  for (const button of windows) {
    button.onclick = () => {
      for (const each of windows) each.ariaPressed = each === button;
      viewer.show();
    };
  }
  for (const button of series) button.onclick = () => viewer.openSeries(+button.dataset.job);
  $("floor").oninput = () => {
    marks.revealed = $("floor").value / 100;
    show();
  };
  // Drop the focus after a drag, so that the arrow keys scroll the images again.
  $("floor").onpointerup = () => $("floor").blur();
  for (const view of viewer.views) listenToPointer(view, viewer, tools);
  listenToKeys({
    a: () => verdicts.judge("accepted"),
    r: () => verdicts.judge("rejected"),
    s: () => series[(series.findIndex(isPressed) + 1) % series.length]?.click(),
    e: () => viewer.enlarge(viewer.pointedAt),
    escape: () => tools.choose(""),
    arrowright: () => select(marks.neighbour(1)),
    arrowleft: () => select(marks.neighbour(-1)),
    arrowup: () => viewer.scroll(viewer.pointedAt, 1),
    arrowdown: () => viewer.scroll(viewer.pointedAt, -1),
    ...Object.fromEntries(windows.map((button, index) => [index + 1, button.onclick])),
  });
}

$("sign").onclick = async () => {
  tools?.choose("");
  if (await saving.take({ method: "POST", path: "/sign-off", what: "sign off" })) say("signed off", "good");
};
window.onbeforeunload = (event) => void (saving.pending.length && event.preventDefault());
show();

if (viewer) {
  listenToDisplayControls();
  await (select(marks.nextToJudge() ?? marks.shown[0]) ?? viewer.openSeries(start.job));
  // The other series with marks are decoded while the reader looks at the first.
  for (const job of new Set(marks.shown.map((mark) => mark.job))) await viewer.fetchScan(job).catch(() => {});
}
