// Hands Bokeh a new drawing whenever the view changes, and answers the pointer, the buttons and the keys.
"use strict";

const [names, tip, holder] = ["names", "tip", "plot"].map((id) => document.getElementById(id));
const NEAR_PX = 5;
const TICK_PX = 150;

// Gives the pulse or span under a time, or the nearest within reach. A span lies over the pulses at a lane's foot.
function entryAt(lane, time, reach, prefersSpans) {
  let best = null;
  for (const track of lane.tracks) {
    const after = placeAbove(track.starts, time + reach);
    for (let n = placeAbove(track.reaches, time - reach); n < after; n++) {
      const isInside = track.starts[n] <= time && time < track.ends[n];
      const away = isInside
        ? 0
        : Math.min(Math.abs(track.starts[n] - time), Math.abs(time - track.ends[n])) + reach / 100;
      const cost = away + ((track.sort === "pulse") === prefersSpans ? reach : 0);
      if (away <= reach && (!best || cost < best.cost)) best = { track, n, cost };
    }
  }
  return best;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // A string becomes text, never markup.
  return made;
}

function described(heading, facts, origin = []) {
  const rows = facts
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
  const lines = origin.flatMap(([where, text, contexts]) => [
    element("div", where),
    ...(text ? [element("code", text)] : []),
    ...contexts.map((context) => element("p", context)),
  ]);
  return [element("b", heading), element("dl", ...rows), ...lines];
}

function describedEntry({ track, n }, time) {
  const { origin, shape, size, what, words } = track.kinds[n],
    start = track.starts[n],
    end = track.ends[n];
  const facts =
    end > start
      ? [
          ["start", timeWords(start)],
          ["duration", timeWords(end - start)],
          ["end", timeWords(end)],
        ]
      : [["at", timeWords(start)]];
  const keys = shape ? ["amplitude", "frequency", "phase"] : [track.sort === "window" ? "result" : "waits for"];
  facts.push(...keys.map((key, place) => [key, words[place]]));
  if (shape && track.lane.offset) facts.push(["offset", String(rounded(track.lane.offset, 4))]);
  if (shape?.times.length > 1 && start <= time && time < end) {
    const place = placeAbove(shape.times, time - start) - 1,
      level = (part) => Number((size * part[place]).toFixed(5));
    facts.push([
      `at ${timeWords(Math.floor(time))}`,
      shape.q.length ? `I ${level(shape.i)}, Q ${level(shape.q)}` : String(level(shape.i)),
    ]);
  }
  return described(`${track.lane.name}: ${what}`, facts, origin);
}

function describedSlack(time) {
  const n = placeAbove(slack.times, time) - 1;
  return n < 0
    ? null
    : described("RTIO slack (estimate)", [
        ["event at", timeWords(slack.times[n])],
        ["submitted", `${timeWords(slack.values[n])} ahead`],
      ]);
}

async function main() {
  await Bokeh.embed.embed_item(sheet.plot);
  const models = Bokeh.documents[0],
    plot = models.get_model_by_name("sheet"),
    times = plot.x_range;
  const sources = Object.keys(new Drawing(0, 1, 1, 1).tables).map((name) => [name, models.get_model_by_name(name)]);
  let rows = [],
    isDue = false,
    visited = null,
    drawn = {};

  function draw() {
    // Bokeh's wheel heeds no least width if it may slide along the range's bounds.
    if (times.end - times.start < 0.999) {
      const start = drawn.end - drawn.start < 1.001 ? drawn.start : (times.start + times.end - 1) / 2;
      times.setv({ start, end: start + 1 });
    }
    [isDue, drawn] = [false, { start: times.start, end: times.end }];
    const [width, height] = [plot.inner_width, plot.inner_height];
    if (!(width > 0 && height > 0)) return;
    const drawing = new Drawing(times.start, times.end, width, height),
      top = names.getBoundingClientRect().top;
    rows = Array.from(names.children, (row) => row.getBoundingClientRect()).map((box) => [
      box.top - top,
      box.bottom - top,
    ]);
    // A lane that is only partly in view is left out, unless it is taller than the view.
    const isShown = ([above, below]) =>
      Math.min(below, height) - Math.max(above, 0) > (below - above < height ? below - above - 2 : 0);
    const shown = [...rows.keys()].filter((number) => isShown(rows[number]));
    rows.forEach((row, number) => names.children[number].classList.toggle("cut", !isShown(row)));
    rows = rows.map((row) => (isShown(row) ? row : []));
    for (const number of shown) drawing.row(number, ...rows[number]);
    const count = sheet.lanes.length,
      last = Math.min(shown.at(-1) + 1, count);
    document.getElementById("lanes").textContent =
      shown.length && shown.length < rows.length
        ? `Lanes ${shown[0] + 1} to ${last} of ${count}. Scroll over the names for more.`
        : "";
    plot.y_range.setv({ start: height, end: 0, reset_start: height, reset_end: 0 });
    models.get_model_by_name("ticker").desired_num_ticks = Math.max(Math.floor(width / TICK_PX), 1);
    for (const [name, source] of sources) source.data = drawing.tables[name];
    const [start, end] = [Math.round(times.start), Math.round(times.end)];
    document.getElementById("view").textContent =
      `${timeWords(end - start)} in view, from ${timeWords(start)} to ${timeWords(end)}`;
    document.body.dataset.drawn = `${times.start} ${times.end}`;
  }

  // Both ends of the range have changed by the time that this runs, and Bokeh has not painted yet.
  function drawSoon() {
    tip.hidden = true;
    if (!isDue) queueMicrotask(draw);
    isDue = true;
  }

  function goTo({ track, n }) {
    const start = track.starts[n],
      end = track.ends[n],
      margin = Math.max((end - start) / 2, 4);
    const [low, high] = times.bounds;
    times.setv({ start: Math.max(start - margin, low), end: Math.min(end + margin, high) });
    names.children[sheet.lanes.indexOf(track.lane)].scrollIntoView({ block: "nearest" });
    visited = { start, view: times.start };
  }

  // Goes to what starts next, or before, from what was last gone to or else from the view's beginning.
  function step(by) {
    const from = visited?.view === times.start ? visited.start : by > 0 ? times.start : times.end;
    const tracks = sheet.lanes
      .flatMap((lane) => lane.tracks)
      .filter(({ sort }) => sort === "pulse" || sort === "window");
    const found = tracks.map((track) => ({
      track,
      n: by > 0 ? placeAbove(track.starts, from) : placeAbove(track.starts, Math.ceil(from) - 1) - 1,
    }));
    const [nearest] = found
      .filter(({ track, n }) => n in track.starts)
      .sort((a, b) => by * (a.track.starts[a.n] - b.track.starts[b.n]));
    if (nearest) goTo(nearest);
  }

  function pointedAt(x, y) {
    const number = rows.findIndex(([top, bottom]) => top <= y && y < bottom),
      lane = sheet.lanes[number];
    if (number < 0 || y < 0 || x < times.start || x > times.end) return {};
    if (!lane) return { words: describedSlack(x) };
    const [top, bottom] = rows[number],
      reach = (NEAR_PX * (times.end - times.start)) / plot.inner_width;
    const entry = entryAt(lane, x, reach, y > bottom - FOOT_PX - (bottom - top) / 4);
    return { entry, words: entry && describedEntry(entry, x) };
  }

  function showTip(event) {
    const box = holder.getBoundingClientRect(),
      left = box.left + plot.min_border_left;
    const time = times.start + ((event.clientX - left) / plot.inner_width) * (times.end - times.start);
    const { words } = event.buttons ? {} : pointedAt(time, event.clientY - box.top - sheet.axisPx);
    tip.hidden = !words;
    if (!words) return;
    tip.replaceChildren(...words);
    const beside = (at, size, room) => Math.max(at + 16 + size <= room - 4 ? at + 16 : at - 16 - size, 4);
    tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
    tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
  }

  for (const each of [
    times.properties.start,
    times.properties.end,
    plot.properties.inner_width,
    plot.properties.inner_height,
  ]) {
    each.change.connect(drawSoon);
  }
  names.addEventListener("scroll", drawSoon);
  holder.addEventListener("pointermove", showTip);
  holder.addEventListener("pointerleave", () => (tip.hidden = true));
  plot.on_event("tap", ({ x, y }) => {
    const { entry } = pointedAt(x, y);
    if (entry) goTo(entry);
  });
  const actions = {
    whole: () => times.setv({ start: times.reset_start, end: times.reset_end }),
    previous: () => step(-1),
    next: () => step(1),
  };
  for (const id in actions) document.getElementById(id).addEventListener("click", actions[id]);
  addEventListener("keydown", ({ key }) =>
    actions[{ Escape: "whole", ArrowLeft: "previous", ArrowRight: "next" }[key]]?.(),
  );
  draw();
}

main();
