// Builds the page's sections from the report.

const embedded = (name) => JSON.parse(document.getElementById(`${name}-data`).textContent);
const report = embedded("report");

/** A section without content is removed. */
function section(id, count, content) {
  const node = document.getElementById(id);
  if (!content) return node.remove();
  const link = html("a", { href: `#${id}` }, node.firstChild.textContent, count > 0 && html("span", {}, number(count)));
  document.querySelector("nav").append(link);
  fill(node, {}, [content]);
}

/** `field:Label:hint` for each column, with a `+` before an extra one. */
const columnsOf = (...specifications) =>
  specifications.map((specification) => {
    const [field, label, hint] = specification.replace(/^\+/, "").split(":");
    return { field, label, hint, extra: specification.startsWith("+") };
  });

const COUNTERS = [
  "peak_bytes:Peak:The most heap that it held in one process",
  "live_bytes:Live:The heap that it held at the end of the log, over all processes",
  "hdf5_ns:In HDF5:The time of calls, over all processes",
  "reads:Reads",
  "bytes_read:Read",
  "writes:Writes",
  "bytes_written:Written",
  "+disk_bytes_read:Disk read",
  "+disk_bytes_written:Disk written",
  "+decoded_bytes:Decoded:The size of the chunks decoded for reads",
  "+cache_hits:Hits",
  "+cache_misses:Misses",
  "+cache_evictions:Evictions",
  "+peak_held_bytes:Peak cache:The most that its chunks took of h5tame's budget",
  "+held_bytes:Cache",
  "+allocs:Allocs",
  "+frees:Frees",
  "+alloc_bytes:Allocated",
  "+queued_chunks:Queued chunks",
  "+gathered_writes:Gathered writes",
  "+stalls:Stalls:Chunks that a call had to encode itself, or wait for",
  "+peak_queue_depth:Queue depth",
  "+read_ahead_chunks:Read ahead:Chunks that were decoded before the program asked for them",
  "+unused_guesses:Unused guesses:Chunks that were to be read ahead, and that the program did not then read",
];
/** These are zero for a dataset. */
const COMMITS = [
  "+commits:Commits:How often held writes were committed, at a flush or a close",
  "+committed_bytes:Committed:The bytes that were held back until those commits",
  "+recoveries:Recoveries:How often a file was found torn by a kill, and was mended or read as if it had been",
];

/** Keeps the lines of advice, and sets what is between backticks as code. */
const advice = (text) =>
  text.split("\n").map((line) =>
    html(
      "div",
      {},
      line.split(/`([^`]+)`/).map((part, n) => (n % 2 ? html("code", {}, part) : part)),
    ),
  );

const placeOf = ({ file, path }) => [file, path].filter(Boolean).join(":");

function explained(one) {
  const fact = ([name, value]) =>
    html(
      "li",
      {},
      `${name
        .replace(/_bytes$/, " size")
        .replace(/_ns$/, " time")
        .replaceAll("_", " ")} `,
      html("b", {}, shown(name, value)),
    );
  const change = (label, text) => text && html("div", {}, html("dt", {}, label), html("dd", {}, advice(text)));
  return [
    placeOf(one) && html("p", { class: "place" }, html("bdi", {}, placeOf(one))),
    html("p", {}, one.message),
    html("ul", { class: "evidence", "aria-label": "Evidence" }, Object.entries(one.evidence).map(fact)),
    html(
      "dl",
      { class: "changes" },
      change("Advice", one.advice),
      change("In C", one.advice_c),
      change("In h5py", one.advice_h5py),
    ),
  ];
}

function finding({ title, cured, count, processes, cases }) {
  const outcome = new Map([
    ["yes", "Cured by h5tame"],
    ["partly", "Partly cured"],
    ["no", "Not cured"],
  ]).get(cured);
  const extent = [count > 1 && counted(count, "case"), processes > 1 && `in ${counted(processes, "process")}`];
  const heading = html(
    "div",
    { class: "heading" },
    html("h3", {}, title),
    outcome && html("span", { class: "badge" }, outcome),
    html("span", {}, extent.filter(Boolean).join(" ")),
  );
  const columns = columnsOf(
    "file:File",
    "path:Path",
    "processes:Processes",
    "message:What",
    "+advice:Advice",
    "+advice_c:In C",
    "+advice_h5py:In h5py",
  );
  const all = html("details", {}, html("summary", {}, `All ${counted(cases.length, "place")}`));
  all.addEventListener("toggle", () => all.append(table({ noun: "place", rows: cases, columns })), { once: true });
  return html(
    "article",
    { class: outcome ? `cured-${cured}` : "" },
    heading,
    explained(cases[0]),
    cases.length > 1 && all,
  );
}

function memory() {
  const sampled = report.processes.filter(({ samples }) => samples.length);
  if (!sampled.length) return html("p", { class: "quiet" }, "This log has no memory samples.");
  const severalHosts = sampled.some(({ host }) => host !== sampled[0].host);
  const option = ({ name, host, peak_rss_bytes }, n) =>
    html("option", { value: n }, `${name}${severalHosts && host ? ` on ${host}` : ""}: peak ${size(peak_rss_bytes)}`);
  const [command, holder] = [html("code", { class: "command" }), html("div")];
  const caption = html("p", { class: "caption" });
  const choice = html("select", { onchange: show }, sampled.map(option));
  function show() {
    const process = sampled[choice.value];
    command.textContent = escaped(process.command ?? "");
    holder.replaceChildren(chart(process));
    const rest = countsHeap(process.samples)
      ? "The rest is the program's own, its libraries' code, and freed memory that was not given back."
      : "HDF5's allocations were not counted; --counters on shows them.";
    caption.textContent = `The line is resident memory. ${rest} Anything above the line is allocated but not resident.`;
  }
  show();
  const tools = html("div", { class: "tools" }, html("label", {}, "Process ", choice), command);
  return html("div", { class: "panel" }, tools, holder, caption);
}

function listed(id, noun, rows, columns, options = {}) {
  section(id, rows.length, rows.length && table({ noun, rows, columns: columnsOf(...columns), ...options }));
}

/** The long tables come as lists, after one of the fields' names. */
function usages(id, noun, ...columns) {
  const rows = embedded(id);
  const position = Object.fromEntries(rows.shift().map((field, n) => [field, n]));
  const more = [
    "+processes:Processes",
    "rolled_up:Stands for",
    "+passed_through:Left to HDF5:Why h5tame did not serve it",
  ];
  const [names, extras] = [
    columns.filter((column) => column[0] !== "+"),
    columns.filter((column) => column[0] === "+"),
  ];
  listed(id, noun, rows, [...names, ...COUNTERS, ...more, ...extras], {
    sortedBy: "peak_bytes",
    cell: (row, field) => row[position[field]],
  });
}

const { totals, answers } = report;
const first = report.processes.reduce(
  (first, process) => (process.began < first.began ? process : first),
  report.processes[0],
);
const began =
  totals.began !== null && new Date(totals.began * 1e3).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const modes = [...new Set(report.processes.map(({ mode }) => mode).filter(Boolean))].sort().join(" and ");
const facts = [counted(totals.processes, "process"), modes && `${modes} mode`, began].filter(Boolean);
fill(document.getElementById("run"), {}, [
  first?.command && html("code", { class: "command" }, first.command),
  html("span", {}, facts.join(" · ")),
]);
if (first?.command) document.title = escaped(`h5tame: ${first.command}`);
for (const [label, text] of [
  ["Is it a leak?", answers.leaks],
  ["Whose memory?", answers.memory],
  ["How much time?", answers.time],
]) {
  document.getElementById("answers").append(html("div", {}, html("dt", {}, label), html("dd", {}, text)));
}

/** More than h5tame has codes for. */
const MOST_FINDINGS = 100;
const unlisted = report.findings.length - MOST_FINDINGS;
section("findings", report.findings.length, [
  report.findings.slice(0, MOST_FINDINGS).map(finding),
  unlisted > 0 && html("p", { class: "quiet" }, `And ${number(unlisted)} more, which --json and --csv list.`),
  !report.findings.length && html("p", { class: "quiet" }, "No findings."),
]);
const LEAKS = [
  "count:Count",
  "kind:Kind",
  "created_by:Created by",
  "symbol:Called by",
  "caller:In",
  "offset:Offset:For addr2line",
];
listed(
  "leaks",
  "leak",
  report.leaks,
  [...LEAKS, "when:When:At exit, at H5close, or growing while running", "files:Keeps open", "+processes:Processes"],
  { sortedBy: "count" },
);
section("memory", 0, memory());
usages("datasets", "dataset", "file:File", "path:Dataset");
usages("files", "file", "file:File", "+metadata_cache_bytes:Metadata cache", ...COMMITS);
const PROCESSES = [
  "command:Command",
  "host:Host",
  "pid:PID",
  "rank:Rank",
  "+ppid:Parent",
  "+mode:Mode",
  "seconds:Log spans",
  "exited:Exited",
  "+leaks_counted:Leaks counted:Whether what it left open at its end was counted",
];
const ofHeap = [...COUNTERS, ...COMMITS].map((column) =>
  column.replace(":Peak:", ":Peak heap:").replace(/^(live_bytes|reads|writes)/, "+$1"),
);
listed("processes", "process", report.processes, [...PROCESSES, "peak_rss_bytes:Peak:Resident memory", ...ofHeap], {
  sortedBy: "peak_rss_bytes",
});
listed("libraries", "version", report.libraries, ["version:HDF5", "path:Path", "attached:Attached", "reason:Why not"]);
section(
  "notes",
  report.notes.length,
  report.notes.length &&
    html(
      "ul",
      {},
      report.notes.map((note) => html("li", {}, note)),
    ),
);

// As on many sites, a slash goes to the search.
addEventListener("keydown", (event) => {
  const search = document.querySelector("#datasets input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  search.focus();
});
