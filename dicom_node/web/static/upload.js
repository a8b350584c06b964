// Uploads the folders, files and zips that are dropped on the worklist or chosen in a dialog.
import { $, csrf, login, refresh } from "./console.js";
import { counted, uploadCard } from "./upload_card.js";

const KEPT = `uploads-${login}`;
const SEND_AGAIN = "Send it again: no image is kept twice.";

// The path of each dropped file. The node attributes an empty or damaged file to the series in its folder.
const paths = new WeakMap();
const pathOf = (file) => paths.get(file) || file.webkitRelativePath || file.name;

// Each card's outcome. They are kept for this tab until they are dismissed, so they outlast a visit to a job.
const outcomes = new Map();
const keep = () => sessionStorage.setItem(KEPT, JSON.stringify([...outcomes.values()]));
const isGoing = ({ answer, fault }) => !answer && !fault;

function show(outcome, buttons, earlier) {
  const card = uploadCard(outcome, isGoing(outcome) ? buttons : { ...buttons, Dismiss: () => dismiss(card) });
  if (earlier) earlier.replaceWith(card);
  else $("uploads").prepend(card);
  outcomes.delete(earlier);
  outcomes.set(card, outcome);
  keep();
  return card;
}

function dismiss(card) {
  card.remove();
  outcomes.delete(card);
  keep();
}

function nameOf(chosen) {
  const [first, ...others] = new Set(chosen.map((path) => path.split("/")[0]));
  if (!others.length) return first;
  return others.length === 1 ? `${first} and ${others[0]}` : `${first} and ${others.length.toLocaleString("en")} more`;
}

// The limits are checked here too, as a browser ignores a refusal that arrives while it is still sending.
function whyNotSent(files) {
  const { gb, files: most } = $("drop").dataset;
  if (!files.length) return "There are no files in it.";
  if (files.length > most || files.reduce((sum, file) => sum + file.size, 0) > gb * 1e9) {
    return `Not sent: it is over the limit of ${+gb} GB or ${counted(+most, "file")}.`;
  }
}

function faultOf({ status, response }) {
  const why = response?.detail;
  if (typeof why === "string") return `Refused: ${why}.`;
  return `${status ? `Failed with HTTP status ${status}` : "Cut off before the node answered"}. ${SEND_AGAIN}`;
}

function upload(name, files, earlier) {
  const fault = whyNotSent(files);
  if (fault) return show({ name, fault });
  const request = new XMLHttpRequest();
  const card = show({ name }, { Cancel: () => request.abort() }, earlier);
  const end = (outcome, mayTryAgain) => {
    const tryAgain = () => upload(name, files, ended);
    const ended = show({ name, ...outcome }, { "Try again": mayTryAgain && tryAgain }, card);
  };
  request.open("POST", "/api/uploads");
  request.setRequestHeader(...Object.entries(csrf)[0]);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => {
    const sending = `Sending ${counted(files.length, "file")}: ${Math.floor((100 * loaded) / total)}%`;
    card.querySelector("output").value = loaded < total ? sending : "Sent. The node is reading it.";
  };
  // Once it has been sent, the node takes it whatever the browser does.
  request.upload.onload = () => card.querySelector("button").remove();
  request.onabort = () => end({ fault: "Cancelled." }, true);
  request.onerror = request.onload = () => {
    if (request.status !== 200 || !request.response) {
      return end({ fault: faultOf(request) }, request.status < 400 || request.status >= 500);
    }
    end({ answer: request.response });
    refresh();
  };
  const form = new FormData();
  for (const file of files) form.append("file", file, pathOf(file));
  request.send(form);
}

async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((...ends) => entry.file(...ends));
    paths.set(file, entry.fullPath.slice(1));
    return [file];
  }
  const reader = entry.createReader();
  const found = [];
  // readEntries returns at most a hundred entries in each call.
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    found.push(...(await Promise.all(batch.map(filesIn))));
  }
  return found.flat();
}

for (const input of [$("files"), $("folder")]) {
  input.onchange = () => {
    const files = [...input.files];
    if (files.length) upload(nameOf(files.map(pathOf)), files);
    input.value = "";
  };
}
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop").hidden = false;
};
document.ondragleave = (event) => ($("drop").hidden ||= !event.relatedTarget);
document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop").hidden = true;
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  const name = nameOf(entries.map((entry) => entry.name)) ?? "What was dropped";
  Promise.all(entries.map(filesIn)).then(
    (files) => upload(name, files.flat()),
    (error) => show({ name, fault: `It cannot be read: ${error.message}` }),
  );
};
window.onbeforeunload = (event) => {
  if ([...outcomes.values()].some(isGoing)) event.preventDefault();
};

const kept = JSON.parse(sessionStorage.getItem(KEPT)) ?? [];
for (const key of Object.keys(sessionStorage)) if (key.startsWith("uploads-")) sessionStorage.removeItem(key);
for (const outcome of kept) {
  show(isGoing(outcome) ? { ...outcome, fault: `The page was left before the node answered. ${SEND_AGAIN}` } : outcome);
}
