// Hands Bokeh what is in view of a pulse sheet, cut to the view and thinned to its pixels, and says what is pointed at.
"use strict";

const sheet = JSON.parse(document.getElementById("data").textContent);
const [names, tip, holder] = ["names", "tip", "plot"].map((id) => document.getElementById(id));
const THIN_PX = 3, NEAR_PX = 5, LINE_PX = 14, FOOT_PX = 8, TICK_PX = 150;
const GREY = "#5f6368";

// Times are whole numbers far below 2^53, so they are exact, and these words are made from their digits.
function timeWords(time) {
  const digits = String(Math.abs(Math.round(time)));
  const power = Math.min(Math.floor((digits.length - 1) / 3), 3), point = digits.length - 3 * power;
  const fraction = digits.slice(point).replace(/0+$/, "");
  return `${time <= -0.5 ? "-" : ""}${digits.slice(0, point)}${fraction && "."}${fraction} ${["ns", "us", "ms", "s"][power]}`;
}

const rounded = (number, digits) => Number(number.toPrecision(digits));

// Gives the first place in a rising list whose value is above this one.
function placeAbove(list, value) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (list[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

function summed(gaps) {
  let total = 0;
  return Float64Array.from(gaps, (gap) => (total += gap));
}

const shapes = sheet.shapes.map(([times, i, q]) => ({
  times, i, q,
  least: i.reduce((a, b) => Math.min(a, b), 0),
  most: i.reduce((a, b) => Math.max(a, b), 0),
}));
const kinds = sheet.kinds.map(([origin, shape, size, what, ...words]) => ({
  origin: sheet.origins[origin], shape: shapes[shape], size, what, words,
}));
for (const lane of sheet.lanes) {
  lane.hasPulses = lane.tracks.pulse.gaps.length > 0;
  lane.tracks = Object.entries(lane.tracks).filter(([, track]) => track.gaps.length).map(([sort, track]) => {
    const starts = summed(track.gaps), ends = starts.map((start, n) => start + track.durations[n]);
    let latest = -Infinity;
    const reaches = ends.map((end) => (latest = Math.max(latest, end)));
    return { lane, sort, starts, ends, reaches, kinds: track.kinds.map((n) => kinds[n]), colour: sheet.colours[sort] };
  });
}
const slack = { times: summed(sheet.slack.gaps), values: sheet.slack.values };
slack.low = slack.values.reduce((a, b) => Math.min(a, b), 0);
slack.high = slack.values.reduce((a, b) => Math.max(a, b), 1);

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "11px system-ui, sans-serif";

// One drawing of the view. Its x is in nanoseconds, and its y in pixels from the top of the plot's frame.
class Drawing {
  constructor(start, end, widthPx, heightPx) {
    Object.assign(this, { start, end, heightPx, pixel: (end - start) / widthPx });
    this.tables = {
      stripes: { left: [], right: [], top: [], bottom: [] },
      areas: { xs: [], ys: [], colour: [] },
      bars: { left: [], right: [], top: [], bottom: [], colour: [] },
      lines: { xs: [], ys: [], colour: [] },
      labels: { x: [], y: [], text: [] },
      scales: { x: [], y: [], text: [] },
    };
  }

  add(table, row) {
    for (const column in row) this.tables[table][column].push(row[column]);
  }

  write(table, x, y, text) {
    if (y >= LINE_PX / 2 && y <= this.heightPx - LINE_PX / 2) this.add(table, { x, y, text });
  }

  // A cut end lies just outside the view, so that it is not taken for an edge.
  cut(time) {
    return Math.min(Math.max(time, this.start - 2 * this.pixel), this.end + 2 * this.pixel);
  }

  level(y, colour) {
    this.add("lines", { xs: [this.start, this.end], ys: [y, y], colour });
  }

  row(number, top, bottom) {
    if (number % 2 === 0) this.add("stripes", { left: this.start, right: this.end, top, bottom });
    const { low, high } = sheet.lanes[number] ?? slack;
    const hasWords = bottom - top >= 3.5 * LINE_PX;
    const floor = bottom - FOOT_PX, ceiling = top + (hasWords ? LINE_PX + 4 : FOOT_PX);
    const band = { floor, ceiling, hasWords, y: (level) => floor - ((level - low) / (high - low || 1)) * (floor - ceiling) };
    const scale = (words) => new Set([low, high]).forEach((level) => this.write("scales", this.start - 5 * this.pixel, band.y(level), words(level)));
    const lane = sheet.lanes[number];
    if (!lane) {
      scale((level) => (level ? timeWords(rounded(level, 3)) : "0"));
      return this.slack(band);
    }
    if (lane.hasScale) scale((level) => (level && Math.abs(level) < 1e-3 ? level.toExponential(1) : String(rounded(level, 3))));
    this.level(band.y(lane.offset), lane.hasPulses || lane.offset ? sheet.colours.pulse : "#d0d7de");
    for (const track of lane.tracks) this.track(track, band);
  }

  track(track, band) {
    const { lane, starts, ends, colour } = track, isPulse = track.sort === "pulse";
    const first = placeAbove(track.reaches, this.start - this.pixel), after = placeAbove(starts, this.end);
    const rest = isPulse ? band.y(lane.offset) : band.floor;
    const spanTop = lane.hasPulses && track.sort !== "trigger" ? (2 * band.floor + band.ceiling) / 3 : band.ceiling;
    const area = { xs: [], ys: [], colour }, quadrature = { xs: [], ys: [], colour: sheet.colours.quadrature };
    const bars = [];
    for (let n = first; n < after; n++) {
      const { shape, size } = track.kinds[n], left = this.cut(starts[n]), right = this.cut(ends[n]);
      if (ends[n] - starts[n] < THIN_PX * this.pixel) {
        const one = isPulse ? band.y(lane.offset + size * shape.least) : rest;
        const other = isPulse ? band.y(lane.offset + size * shape.most) : spanTop;
        this.thin(bars, left, right, Math.min(one, other), Math.max(one, other));
        continue;
      }
      area.xs.push(left);
      area.ys.push(rest);
      if (isPulse) {
        this.steps(area, shape.times, shape.i, starts[n], ends[n], (sample) => band.y(lane.offset + size * sample));
        if (shape.q.length) {
          this.steps(quadrature, shape.times, shape.q, starts[n], ends[n], (sample) => band.y(size * sample));
          quadrature.xs.push(NaN);
          quadrature.ys.push(NaN);
        }
      } else {
        area.xs.push(left, right);
        area.ys.push(spanTop, spanTop);
      }
      area.xs.push(right);
      area.ys.push(rest);
    }
    if (area.xs.length) this.add("areas", area);
    if (quadrature.xs.length) this.add("lines", quadrature);
    for (const bar of bars) this.add("bars", { ...bar, colour });
    if (band.hasWords && (isPulse || (!lane.hasPulses && track.sort === "window"))) this.labels(track, first, after, band);
  }

  // What is too thin to have a shape is still a pixel wide. Bars in one pixel, and equal ones that touch, become one.
  thin(bars, start, end, top, bottom) {
    const left = this.start + Math.floor((start - this.start) / this.pixel) * this.pixel;
    const right = Math.max(end, left + this.pixel), last = bars.at(-1);
    const isAlike = last && Math.abs(last.top - top) < 0.5 && Math.abs(last.bottom - bottom) < 0.5;
    if (last && left < (isAlike ? last.right : last.left) + this.pixel / 2) {
      [last.right, last.top, last.bottom] = [Math.max(last.right, right), Math.min(last.top, top), Math.max(last.bottom, bottom)];
    } else bars.push({ left, right, top, bottom });
  }

  // Draws samples as steps. Of those that share a pixel, the least and the greatest are kept.
  steps(path, times, samples, start, end, y) {
    const after = placeAbove(times, this.end - start);
    for (let n = Math.max(placeAbove(times, this.start - start) - 1, 0); n < after; ) {
      const left = this.cut(start + times[n]);
      let least = samples[n], most = least;
      const isFalling = samples[n + 1] < least;
      for (n++; n < after && start + (times[n + 1] ?? end - start) < left + this.pixel; n++) {
        [least, most] = [Math.min(least, samples[n]), Math.max(most, samples[n])];
      }
      path.xs.push(left, this.cut(n < times.length ? start + times[n] : end));
      path.ys.push(y(isFalling ? most : least), y(isFalling ? least : most));
    }
  }

  // A label may reach half-way to the neighbours. Where only one value fits it is the phase, which is not drawn.
  labels({ starts, ends, kinds, sort }, first, after, band) {
    for (let n = first, left = this.start; n < after; n++) {
      const right = n + 1 < after ? Math.min(Math.max((ends[n] + starts[n + 1]) / 2, left), this.end) : this.end;
      if (right - left > 20 * this.pixel && ends[n] > this.start) {
        const [amplitude, frequency, phase] = kinds[n].words.map((word) => (word === "0 deg" ? "" : word));
        const choices = sort === "pulse" ? [[frequency, amplitude, phase], [amplitude, phase], [phase], [amplitude]] : [kinds[n].words];
        const texts = choices.map((words) => words.filter(Boolean).join(" \u00b7 ").replace(/\s/g, " "));
        const half = (text) => (ruler.measureText(text).width / 2 + 4) * this.pixel;
        const text = texts.find((each) => each && 2 * half(each) <= right - left);
        const middle = (this.cut(starts[n]) + this.cut(ends[n])) / 2;
        if (text) this.write("labels", Math.min(Math.max(middle, left + half(text)), right - half(text)), band.ceiling - LINE_PX / 2 - 1, text);
      }
      left = right;
    }
  }

  slack(band) {
    const path = { xs: [], ys: [], colour: GREY };
    this.level(band.y(0), sheet.colours.trigger);
    this.steps(path, slack.times, slack.values, 0, slack.times.at(-1), band.y);
    this.add("lines", path);
  }
}

// Gives the pulse or span under a time, or the nearest within reach. A span lies over the pulses at a lane's foot.
function entryAt(lane, time, reach, prefersSpans) {
  let best = null;
  for (const track of lane.tracks) {
    const after = placeAbove(track.starts, time + reach);
    for (let n = placeAbove(track.reaches, time - reach); n < after; n++) {
      const isInside = track.starts[n] <= time && time < track.ends[n];
      const away = isInside ? 0 : Math.min(Math.abs(track.starts[n] - time), Math.abs(time - track.ends[n])) + reach / 100;
      const cost = away + ((track.sort === "pulse") === prefersSpans ? reach : 0);
      if (away <= reach && (!best || cost < best.cost)) best = { track, n, cost };
    }
  }
  return best;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);  // A string becomes text, never markup.
  return made;
}

function described(heading, facts, origin = []) {
  const rows = facts.filter(([, value]) => value).flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
  const lines = origin.flatMap(([where, text, contexts]) => [
    element("div", where),
    ...(text ? [element("code", text)] : []),
    ...contexts.map((context) => element("p", context)),
  ]);
  return [element("b", heading), element("dl", ...rows), ...lines];
}

function describedEntry({ track, n }, time) {
  const { origin, shape, size, what, words } = track.kinds[n], start = track.starts[n], end = track.ends[n];
  const facts = end > start ? [["start", timeWords(start)], ["duration", timeWords(end - start)], ["end", timeWords(end)]] : [["at", timeWords(start)]];
  const keys = shape ? ["amplitude", "frequency", "phase"] : [track.sort === "window" ? "result" : "waits for"];
  facts.push(...keys.map((key, place) => [key, words[place]]));
  if (shape && track.lane.offset) facts.push(["offset", String(rounded(track.lane.offset, 4))]);
  if (shape?.times.length > 1 && start <= time && time < end) {
    const place = placeAbove(shape.times, time - start) - 1, level = (part) => Number((size * part[place]).toFixed(5));
    facts.push([`at ${timeWords(Math.floor(time))}`, shape.q.length ? `I ${level(shape.i)}, Q ${level(shape.q)}` : String(level(shape.i))]);
  }
  return described(`${track.lane.name}: ${what}`, facts, origin);
}

function describedSlack(time) {
  const n = placeAbove(slack.times, time) - 1;
  return n < 0 ? null : described("RTIO slack (estimate)", [["event at", timeWords(slack.times[n])], ["submitted", `${timeWords(slack.values[n])} ahead`]]);
}

async function main() {
  await Bokeh.embed.embed_item(sheet.plot);
  const models = Bokeh.documents[0], plot = models.get_model_by_name("sheet"), times = plot.x_range;
  const sources = Object.keys(new Drawing(0, 1, 1, 1).tables).map((name) => [name, models.get_model_by_name(name)]);
  let rows = [], isDue = false, visited = null, drawn = {};

  function draw() {
    // Bokeh's wheel heeds no least width if it may slide along the range's bounds.
    if (times.end - times.start < 0.999) {
      const start = drawn.end - drawn.start < 1.001 ? drawn.start : (times.start + times.end - 1) / 2;
      times.setv({ start, end: start + 1 });
    }
    [isDue, drawn] = [false, { start: times.start, end: times.end }];
    const [width, height] = [plot.inner_width, plot.inner_height];
    if (!(width > 0 && height > 0)) return;
    const drawing = new Drawing(times.start, times.end, width, height), top = names.getBoundingClientRect().top;
    rows = Array.from(names.children, (row) => row.getBoundingClientRect()).map((box) => [box.top - top, box.bottom - top]);
    // A lane that is only partly in view is left out, unless it is taller than the view.
    const isShown = ([above, below]) => Math.min(below, height) - Math.max(above, 0) > (below - above < height ? below - above - 2 : 0);
    const shown = [...rows.keys()].filter((number) => isShown(rows[number]));
    rows.forEach((row, number) => names.children[number].classList.toggle("cut", !isShown(row)));
    rows = rows.map((row) => (isShown(row) ? row : []));
    for (const number of shown) drawing.row(number, ...rows[number]);
    const count = sheet.lanes.length, last = Math.min(shown.at(-1) + 1, count);
    document.getElementById("lanes").textContent = shown.length && shown.length < rows.length ? `Lanes ${shown[0] + 1} to ${last} of ${count}; the names scroll.` : "";
    plot.y_range.setv({ start: height, end: 0, reset_start: height, reset_end: 0 });
    models.get_model_by_name("ticker").desired_num_ticks = Math.max(Math.floor(width / TICK_PX), 1);
    for (const [name, source] of sources) source.data = drawing.tables[name];
    const [start, end] = [Math.round(times.start), Math.round(times.end)];
    document.getElementById("view").textContent = `${timeWords(end - start)} in view, from ${timeWords(start)} to ${timeWords(end)}`;
    document.body.dataset.drawn = `${times.start} ${times.end}`;
  }

  // Both ends of the range have changed by the time that this runs, and Bokeh has not painted yet.
  function drawSoon() {
    tip.hidden = true;
    if (!isDue) queueMicrotask(draw);
    isDue = true;
  }

  function goTo({ track, n }) {
    const start = track.starts[n], end = track.ends[n], margin = Math.max((end - start) / 2, 4);
    const [low, high] = times.bounds;
    times.setv({ start: Math.max(start - margin, low), end: Math.min(end + margin, high) });
    names.children[sheet.lanes.indexOf(track.lane)].scrollIntoView({ block: "nearest" });
    visited = { start, view: times.start };
  }

  // Goes to what starts next, or before, from what was last gone to or else from the view's beginning.
  function step(by) {
    const from = visited?.view === times.start ? visited.start : by > 0 ? times.start : times.end;
    const tracks = sheet.lanes.flatMap((lane) => lane.tracks).filter(({ sort }) => sort === "pulse" || sort === "window");
    const found = tracks.map((track) => ({ track, n: by > 0 ? placeAbove(track.starts, from) : placeAbove(track.starts, Math.ceil(from) - 1) - 1 }));
    const [nearest] = found.filter(({ track, n }) => n in track.starts).sort((a, b) => by * (a.track.starts[a.n] - b.track.starts[b.n]));
    if (nearest) goTo(nearest);
  }

  function pointedAt(x, y) {
    const number = rows.findIndex(([top, bottom]) => top <= y && y < bottom), lane = sheet.lanes[number];
    if (number < 0 || y < 0 || x < times.start || x > times.end) return {};
    if (!lane) return { words: describedSlack(x) };
    const [top, bottom] = rows[number], reach = (NEAR_PX * (times.end - times.start)) / plot.inner_width;
    const entry = entryAt(lane, x, reach, y > bottom - FOOT_PX - (bottom - top) / 4);
    return { entry, words: entry && describedEntry(entry, x) };
  }

  function showTip(event) {
    const box = holder.getBoundingClientRect(), left = box.left + plot.min_border_left;
    const time = times.start + ((event.clientX - left) / plot.inner_width) * (times.end - times.start);
    const { words } = event.buttons ? {} : pointedAt(time, event.clientY - box.top - sheet.axisPx);
    tip.hidden = !words;
    if (!words) return;
    tip.replaceChildren(...words);
    const beside = (at, size, room) => Math.max(at + 16 + size <= room - 4 ? at + 16 : at - 16 - size, 4);
    tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
    tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
  }

  for (const each of [times.properties.start, times.properties.end, plot.properties.inner_width, plot.properties.inner_height]) {
    each.change.connect(drawSoon);
  }
  names.addEventListener("scroll", drawSoon);
  holder.addEventListener("pointermove", showTip);
  holder.addEventListener("pointerleave", () => (tip.hidden = true));
  plot.on_event("tap", ({ x, y }) => {
    const { entry } = pointedAt(x, y);
    if (entry) goTo(entry);
  });
  const actions = { whole: () => times.setv({ start: times.reset_start, end: times.reset_end }), previous: () => step(-1), next: () => step(1) };
  for (const id in actions) document.getElementById(id).addEventListener("click", actions[id]);
  addEventListener("keydown", ({ key }) => actions[{ Escape: "whole", ArrowLeft: "previous", ArrowRight: "next" }[key]]?.());
  draw();
}

main();
