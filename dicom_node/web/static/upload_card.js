// The card that shows how an upload is going, and then its outcome.

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function list(items, total) {
  const more = total > items.length ? [`and ${counted(total - items.length, "more file")}`] : [];
  return element("ul", {}, ...[...items, ...more].map((item) => element("li", {}, item)));
}

function studyLine({ patient, study_date, series }) {
  const [taken, known] = ["taken", "already_here"].map((key) => series.reduce((sum, each) => sum + each[key], 0));
  const repeated = known === taken ? "This study was already here." : `${known} of its ${taken} images were already here.`;
  const links = series.flatMap((each, at) => [
    at ? ", " : ": ",
    element("a", { href: `/jobs?${new URLSearchParams({ series: each.series_uid })}` }, each.description || "Series"),
    ` (${counted(each.taken, "image")})`,
  ]);
  const name = [patient || "No name", study_date].filter(Boolean).join(", ");
  return element("li", {}, name, ...links, ". ", known && element("b", { className: "warn" }, repeated));
}

function details({ studies, failed, reasons, passed_over, not_dicom }) {
  return [
    element("ul", {}, ...studies.map(studyLine)),
    failed && element("p", { className: "bad" }, `${counted(failed, "file")} failed:`),
    failed && list(reasons, failed),
    passed_over &&
      element(
        "details",
        { className: "dim" },
        element("summary", {}, `Passed over ${counted(passed_over, "file")} that ${passed_over === 1 ? "is" : "are"} not DICOM`),
        list(not_dicom, passed_over),
      ),
  ];
}

// An outcome has a `name`, and the node's `answer` or a `fault`; with neither, the upload is still going.
export function uploadCard({ name, answer, fault }, buttons) {
  const status = answer ? `Took ${counted(answer.taken, "DICOM file")}.` : (fault ?? "Waiting to be sent");
  const bar = element(
    "div",
    { className: "bar" },
    element("span", {}, element("b", {}, name), " ", element("output", { className: fault ? "bad" : "" }, status)),
    ...Object.entries(buttons).map(([label, onclick]) => onclick && element("button", { className: "small", onclick }, label)),
  );
  const card = element("article", { className: "card upload" }, bar, ...(answer ? details(answer) : []));
  if (answer || fault) card.dataset.grade = fault ? "bad" : answer.failed ? "warn" : "good";
  return card;
}
