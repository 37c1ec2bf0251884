"use strict";
const byId = (id) => document.getElementById(id);
const { stride, targets } = JSON.parse(byId("recorded").textContent);
const [sampler, target, quantity, count, play] =
  ["sampler", "target", "quantity", "count", "play"].map(byId);
const LEFT = 58, RIGHT = 378, TOP = 28, BOTTOM = 355;
const MARGIN = 1.2; // How far the axes reach past the outer contour.
let timer = null;

// Axes with ticks at the given values. Returns their markup, and a map from data to pixels.
function axes(xTicks, yTicks, xLabel, yLabel) {
  const scale = (ticks, from, to) => (v) =>
    from + ((to - from) * (v - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const x = scale(xTicks, LEFT, RIGHT), y = scale(yTicks, BOTTOM, TOP);
  const frame = `<path class="axis" d="M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}"/>`
    + xTicks.map((t) => `<text x="${x(t)}" y="${BOTTOM + 17}">${t}</text>`).join("")
    + yTicks.map((t) => `<text class="y" x="${LEFT - 5}" y="${y(t) + 4}">${t}</text>`).join("")
    + `<text x="${(LEFT + RIGHT) / 2}" y="394">${xLabel}</text>`
    + `<text transform="translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)">${yLabel}</text>`;
  return [frame, ([a, b]) => `${x(a).toFixed(1)} ${y(b).toFixed(1)}`];
}

// Round ticks from just below the least value to just above the greatest.
function ticksFor(values) {
  const low = Math.min(...values), high = Math.max(...values);
  const rough = (high - low) / 7, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 2.5, 5, 10].find((n) => n * unit >= rough);
  const start = Math.floor(low / step), steps = Math.ceil(high / step) - start;
  return Array.from({ length: steps + 1 }, (_, i) => Number(((start + i) * step).toPrecision(4)));
}

const path = (kind, points, at) => `<path class="${kind}" d="M${points.map(at).join("L")}"/>`;
const legend = (entries) => entries.map(([kind, text], i) =>
  `<path class="${kind}" d="M${LEFT + 130 * i} ${kind === "band" ? "6h18v8h-18z" : "10h18"}"/>`
  + `<text class="start" x="${LEFT + 130 * i + 24}" y="14">${text}</text>`).join("");

// The axes fit the target, so that one long excursion does not shrink it.
function drawPlane(contours, draws) {
  const ticks = [0, 1].map((i) => ticksFor(contours.flat().map((point) => MARGIN * point[i])));
  const [frame, at] = axes(...ticks, "x", "y");
  const clamp = (value, i) => Math.min(Math.max(value, ticks[i][0]), ticks[i].at(-1));
  const shown = draws.map((point) => point.map(clamp));
  const beyond = draws.filter((point) => point.some((v, i) => v !== clamp(v, i))).length;
  const note = `<text class="start" id="beyond" x="${LEFT + 8}" y="${BOTTOM - 8}">`
    + `${beyond} beyond the axes, drawn at the edge</text>`;
  byId("plane").innerHTML = frame
    + `<path class="dots" d="${shown.map((point) => `M${at(point)}h0`).join("")}"/>`
    + contours.map((ring) => path("exact", ring, at)).join("")
    + path("sampled", shown.slice(-stride), at)
    + legend([["exact", "exact"], ["sampled", "sampled"]]) + (beyond ? note : "");
}

function drawErrors(wholeRun, errors) {
  const most = Number(count.max);
  const ticks = ticksFor(wholeRun.flatMap(([error, mcse]) => [error, 2 * mcse, -2 * mcse]));
  const [frame, at] = axes([0, most / 3, (2 * most) / 3, most], ticks,
    "draws", `error in the mean of ${quantity.value}`);
  const along = (value) => errors.map((pair, i) => [(i + 1) * stride, value(...pair)]);
  const band = [...along((_, mcse) => 2 * mcse), ...along((_, mcse) => -2 * mcse).reverse()];
  byId("errors").innerHTML = frame + path("band", band, at)
    + path("exact", [[0, 0], [most, 0]], at) + path("sampled", along((error) => error), at)
    + legend([["sampled", "true error"], ["band", "claimed: ± 2 MCSE"]]);
}

function update() {
  const run = targets[target.value].runs[sampler.value], wholeRun = run.errors[quantity.value];
  const n = Number(count.value), errors = wholeRun.slice(0, n / stride);
  const [error, mcse] = errors.at(-1);
  drawPlane(targets[target.value].contours, run.draws.slice(0, n));
  drawErrors(wholeRun, errors);
  byId("reading").textContent = `After ${n} draws and about ${Math.round(n * run.cost)} `
    + `evaluations, the true error is ${error.toFixed(3)} and the claimed MCSE is `
    + `${mcse.toFixed(3)}: off by ${Math.abs(error / mcse).toFixed(1)} standard errors.`;
}

function setPlaying(playing) {
  clearInterval(timer);
  timer = playing ? setInterval(advance, 100) : null;
  play.textContent = playing ? "Pause" : "Play";
  byId("reading").setAttribute("aria-live", playing ? "off" : "polite");
}

function advance() {
  count.stepUp();
  if (count.value === count.max) setPlaying(false);
  update();
}

function toggle() {
  if (!timer && count.value === count.max) count.value = count.min;
  setPlaying(!timer);
}

const first = (object) => Object.values(object)[0];
const { runs } = first(targets);
for (const [select, from] of [[target, targets], [sampler, runs], [quantity, first(runs).errors]]) {
  select.append(...Object.keys(from).map((name) => new Option(name)));
}
for (const control of [sampler, target, quantity, count]) control.addEventListener("input", update);
play.addEventListener("click", toggle);
const KEYS = {
  " ": toggle,
  Home: () => (count.value = count.min),
  End: () => { setPlaying(false); count.value = count.max; },
};
addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  if (event.repeat) return; // A key that is held down acts once.
  KEYS[event.key]();
  update();
});
// Some browsers click a button when Space is released, whatever was done when it was pressed.
play.addEventListener("keyup", (event) => event.key === " " && event.preventDefault());
// After Back, a browser restores the controls without an input event. It is done by this time.
addEventListener("pageshow", () => setTimeout(update));
update();
