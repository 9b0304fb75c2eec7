// One process's memory over time, as stacked areas. The pointer or the arrow keys pick the sample that the legend shows.

const CHART = { height: 260, left: 68, right: 20, top: 12, bottom: 28 };
/** More colours than this cannot be told apart. */
const CHART_FILES = 5;

/** False with `H5TAME_COUNTERS=off`. */
const countsHeap = (samples) => samples.some((sample) => sample.hdf5_bytes > 0);

/** From the bottom up: the files that took most, the rest of HDF5, h5tame's cache and all else. */
function layersOf(samples) {
  const peaks = new Map();
  for (const { file, hdf5_bytes } of samples.flatMap((sample) => sample.files)) {
    peaks.set(file, Math.max(peaks.get(file) ?? 0, hdf5_bytes));
  }
  const files = [...peaks.keys()].sort((a, b) => peaks.get(b) - peaks.get(a)).slice(0, CHART_FILES);
  const of = (sample, file) => sample.files.find((entry) => entry.file === file)?.hdf5_bytes ?? 0;
  const others = (sample) =>
    Math.max(
      0,
      files.reduce((bytes, file) => bytes - of(sample, file), sample.hdf5_bytes),
    );
  const held = { name: "h5tame's cache", colour: "held", bytes: (sample) => sample.held_bytes };
  const rest = { name: "The rest", colour: "rest", bytes: (sample) => sample.rest_bytes };
  if (!countsHeap(samples)) return [held, { ...rest, name: "The rest, with HDF5's" }];
  return [
    ...files.map((file, n) => ({ name: `HDF5: ${file}`, colour: `file${n}`, bytes: (sample) => of(sample, file) })),
    { name: files.length ? "HDF5: other" : "HDF5", colour: "hdf5", bytes: others },
    held,
    rest,
  ];
}

/** Round values from 0 to at most `end`, about `count` of them, in the largest of `units` that fits. */
function ticks(end, count, units) {
  const [unit, name] = units.findLast(([unit]) => end >= 2 * unit) ?? units[0];
  const power = 10 ** Math.floor(Math.log10(end / unit / count));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => end / unit / step <= count) ?? power * 10;
  const tick = (_, n) => [n * step * unit, n ? `${number(n * step)} ${name}` : "0"];
  return Array.from({ length: Math.floor(end / unit / step) + 1 }, tick);
}

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, n) => [1024 ** n, name]);
const TIME_UNITS = [
  [1e-3, "ms"],
  [1, "s"],
  [60, "min"],
  [3600, "h"],
  [86400, "days"],
];

function chart({ samples, began }) {
  const layers = layersOf(samples);
  const tops = samples.map((sample) => {
    let sum = 0;
    return [0, ...layers.map(({ bytes }) => (sum += bytes(sample)))];
  });
  // As in Sample::weight.
  const weight = (sample) => sample.rss_bytes + (sample.rss_bytes - sample.rest_bytes) / 16;
  const highest = samples.reduce((best, sample, n) => (weight(sample) > weight(samples[best]) ? n : best), 0);
  const ceiling = 1.05 * Math.max(1024, ...samples.map((sample, n) => Math.max(sample.rss_bytes, tops[n].at(-1))));
  const span = Math.max(1e-3, samples.at(-1).time - began);
  let [width, picked] = [0, highest];
  const x = (seconds) => CHART.left + (seconds / span) * (width - CHART.left - CHART.right);
  const y = (bytes) => CHART.top + (1 - bytes / ceiling) * (CHART.height - CHART.top - CHART.bottom);
  const xOf = (n) => x(samples[n].time - began);
  const points = (height) => samples.map((_, n) => `${xOf(n).toFixed(1)},${y(height(n)).toFixed(1)}`);

  const cursor = svg("line", { class: "cursor", y1: CHART.top, y2: y(0) });
  const dot = svg("circle", { r: 4 });
  const drawing = svg("svg", { height: CHART.height, "aria-hidden": true });
  const legend = html("div", { class: "legend" });

  function draw() {
    width = plot.clientWidth;
    const area = ({ colour }, layer) => {
      const outline = [...points((n) => tops[n][layer + 1]), ...points((n) => tops[n][layer]).reverse()];
      return svg("polygon", { class: colour, points: outline.join(" ") });
    };
    const rows = ticks(ceiling, 6, SIZE_UNITS).map(([bytes, label]) => [
      svg("line", { class: "grid", x1: CHART.left, x2: x(span), y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: CHART.left - 8, y: y(bytes) + 4, "text-anchor": "end" }, label),
    ]);
    const times = ticks(span, Math.max(2, width / 110), TIME_UNITS).map(([seconds, label]) =>
      svg("text", { x: x(seconds), y: CHART.height - 8, "text-anchor": "middle" }, label),
    );
    const resident = svg("polyline", { points: points((n) => samples[n].rss_bytes).join(" ") });
    drawing.replaceChildren(...[rows, times, layers.map(area), resident, cursor, dot].flat(2));
    pick(picked);
  }

  function pick(n) {
    picked = Math.max(0, Math.min(n, samples.length - 1));
    const sample = samples[picked];
    fill(cursor, { x1: xOf(picked), x2: xOf(picked) }, []);
    fill(dot, { cx: xOf(picked), cy: y(sample.rss_bytes) }, []);
    const moment = `At ${duration(sample.time - began)}${picked === highest ? ", the highest sample" : ""}`;
    const parts = [
      { name: "The process", colour: "process", bytes: (sample) => sample.rss_bytes },
      ...layers.toReversed(),
    ];
    const entry = ({ name, colour, bytes }) =>
      html(
        "li",
        {},
        html("i", { class: colour }),
        html("bdi", { title: name }, name),
        html("b", {}, size(bytes(sample))),
      );
    const budget = sample.budget_bytes > 0 && html("p", {}, `h5tame's budget is ${size(sample.budget_bytes)}.`);
    legend.replaceChildren(html("div", {}, html("p", {}, moment), html("ul", {}, parts.map(entry)), budget));
    const spoken = parts.map(({ name, bytes }) => `${name} ${size(bytes(sample))}`).join(", ");
    fill(plot, { "aria-valuenow": picked, "aria-valuetext": `${moment}: ${spoken}` }, []);
  }

  const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };
  const plot = html(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "slider",
      "aria-label": "Memory over time",
      "aria-valuemin": 0,
      "aria-valuemax": samples.length - 1,
      onkeydown(event) {
        if (!(event.key in STEPS) || event.altKey) return;
        event.preventDefault();
        pick(picked + STEPS[event.key]);
      },
      onpointermove({ clientX }) {
        const distance = (n) => Math.abs(plot.getBoundingClientRect().left + xOf(n) - clientX);
        pick(samples.reduce((best, _, n) => (distance(n) < distance(best) ? n : best), 0));
      },
      onpointerleave: () => pick(highest),
    },
    drawing,
  );
  new ResizeObserver(() => plot.isConnected && draw()).observe(plot);
  return html("div", { class: "chart" }, plot, legend);
}
