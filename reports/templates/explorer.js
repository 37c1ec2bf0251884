"use strict";
const byId = (id) => document.getElementById(id);
const { stride, targets } = JSON.parse(byId("recorded").textContent);
const [sampler, target, quantity, count, play] =
  ["sampler", "target", "quantity", "count", "play"].map(byId);
const LEFT = 58, RIGHT = 385, TOP = 28, BOTTOM = 355;
let timer = null;

// Axes with ticks at the given values. Returns their markup, and a map from data to pixels.
function axes(xTicks, yTicks, xLabel, yLabel) {
  const scale = (ticks, from, to) => (v) =>
    from + ((to - from) * (v - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const x = scale(xTicks, LEFT, RIGHT), y = scale(yTicks, BOTTOM, TOP);
  const frame = `<path class="axis" d="M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}"/>`
    + xTicks.map((t) => `<text x="${x(t)}" y="${BOTTOM + 17}">${t}</text>`).join("")
    + yTicks.map((t) => `<text x="${LEFT - 20}" y="${y(t) + 4}">${t}</text>`).join("")
    + `<text x="${(LEFT + RIGHT) / 2}" y="394">${xLabel}</text>`
    + `<text transform="translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)">${yLabel}</text>`;
  const inside = (v, low, high) => Math.min(Math.max(v, low), high).toFixed(1);
  return [frame, ([a, b]) => `${inside(x(a), LEFT, RIGHT)} ${inside(y(b), TOP, BOTTOM)}`];
}

const path = (kind, points, at) => `<path class="${kind}" d="M${points.map(at).join("L")}"/>`;
const legend = (entries) => entries.map(([kind, text], i) =>
  `<path class="${kind}" d="M${LEFT + 150 * i} 10h18${kind === "band" ? "v4h-18v-8h18z" : ""}"/>`
  + `<text class="start" x="${LEFT + 150 * i + 24}" y="14">${text}</text>`).join("");

function drawPlane(contours, draws) {
  const ticks = [-4, -2, 0, 2, 4];
  const [frame, at] = axes(ticks, ticks, "x", "y");
  byId("plane").innerHTML = frame
    + `<path class="dots" d="${draws.map((point) => `M${at(point)}h0`).join("")}"/>`
    + contours.map((ring) => path("exact", ring, at)).join("")
    + path("sampled", draws.slice(-stride), at)
    + legend([["exact", "exact"], ["sampled", "sampled"]]);
}

function drawErrors(errors) {
  const most = Number(count.max);
  const [frame, at] = axes([0, most / 3, (2 * most) / 3, most], [-0.8, -0.4, 0, 0.4, 0.8],
    "draws", `error in the mean of ${quantity.value}`);
  const along = (value) => errors.map((pair, i) => [(i + 1) * stride, value(...pair)]);
  const band = [...along((_, mcse) => 2 * mcse), ...along((_, mcse) => -2 * mcse).reverse()];
  byId("errors").innerHTML = frame + path("band", band, at)
    + path("exact", [[0, 0], [most, 0]], at) + path("sampled", along((error) => error), at)
    + legend([["sampled", "true error"], ["band", "claimed: ± 2 MCSE"]]);
}

function update() {
  const { contours, runs } = targets[target.value], run = runs[sampler.value];
  const n = Number(count.value), errors = run.errors[quantity.value].slice(0, n / stride);
  const [error, mcse] = errors.at(-1);
  drawPlane(contours, run.draws.slice(0, n));
  drawErrors(errors);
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
count.addEventListener("keydown", (event) => {
  if (event.key === " ") { event.preventDefault(); toggle(); }
});
update();
