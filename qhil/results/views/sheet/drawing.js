// Works out what is in view of the shot, cut to the view and thinned to its pixels.
"use strict";

const THIN_PX = 3;
const LINE_PX = 14;
const FOOT_PX = 8;
// At least this share of a label's half lies on each side of its pulse's middle.
const LEAST_OVER = 0.3;
const GREY = "#5f6368";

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
    const floor = bottom - FOOT_PX,
      ceiling = top + (hasWords ? LINE_PX + 4 : FOOT_PX);
    const band = {
      floor,
      ceiling,
      hasWords,
      y: (level) => floor - ((level - low) / (high - low || 1)) * (floor - ceiling),
    };
    const scale = (words) =>
      new Set([low, high]).forEach((level) =>
        this.write("scales", this.start - 5 * this.pixel, band.y(level), words(level)),
      );
    const lane = sheet.lanes[number];
    if (!lane) {
      scale((level) => (level ? timeWords(rounded(level, 3)) : "0"));
      return this.slack(band);
    }
    if (lane.hasScale)
      scale((level) => (level && Math.abs(level) < 1e-3 ? level.toExponential(1) : String(rounded(level, 3))));
    this.level(band.y(lane.offset), lane.hasPulses || lane.offset ? sheet.colours.pulse : "#d0d7de");
    for (const track of lane.tracks) this.track(track, band);
  }

  track(track, band) {
    const { lane, starts, ends, colour } = track,
      isPulse = track.sort === "pulse";
    const first = placeAbove(track.reaches, this.start - this.pixel),
      after = placeAbove(starts, this.end);
    const rest = isPulse ? band.y(lane.offset) : band.floor;
    const spanTop = lane.hasPulses && track.sort !== "trigger" ? (2 * band.floor + band.ceiling) / 3 : band.ceiling;
    const area = { xs: [], ys: [], colour },
      quadrature = { xs: [], ys: [], colour: sheet.colours.quadrature };
    const bars = [];
    for (let n = first; n < after; n++) {
      const { shape, size } = track.kinds[n],
        left = this.cut(starts[n]),
        right = this.cut(ends[n]);
      if (ends[n] - starts[n] < THIN_PX * this.pixel) {
        const one = isPulse ? band.y(lane.offset + size * shape.least) : rest;
        const other = isPulse ? band.y(lane.offset + size * shape.most) : spanTop;
        const lack = one === other ? 0 : Math.max(THIN_PX - Math.abs(one - other), 0) / 2;
        this.thin(bars, left, right, Math.min(one, other) - lack, Math.max(one, other) + lack);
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
    if (band.hasWords && (isPulse || (!lane.hasPulses && track.sort === "window")))
      this.labels(track, first, after, band);
  }

  // What is too thin to have a shape is still a pixel wide, and tall enough to see.
  // Bars in one pixel, and equal ones that touch, become one.
  thin(bars, start, end, top, bottom) {
    const left = this.start + Math.floor((start - this.start) / this.pixel) * this.pixel;
    const right = Math.max(end, left + this.pixel),
      last = bars.at(-1);
    const isAlike = last && Math.abs(last.top - top) < 0.5 && Math.abs(last.bottom - bottom) < 0.5;
    if (last && left < (isAlike ? last.right : last.left) + this.pixel / 2) {
      [last.right, last.top, last.bottom] = [
        Math.max(last.right, right),
        Math.min(last.top, top),
        Math.max(last.bottom, bottom),
      ];
    } else bars.push({ left, right, top, bottom });
  }

  // Draws samples as steps. Of those that share a pixel, the least and the greatest are kept.
  steps(path, times, samples, start, end, y) {
    const after = placeAbove(times, this.end - start);
    for (let n = Math.max(placeAbove(times, this.start - start) - 1, 0); n < after;) {
      const left = this.cut(start + times[n]);
      let least = samples[n],
        most = least;
      const isFalling = samples[n + 1] < least;
      for (n++; n < after && start + (times[n + 1] ?? end - start) < left + this.pixel; n++) {
        [least, most] = [Math.min(least, samples[n]), Math.max(most, samples[n])];
      }
      path.xs.push(left, this.cut(n < times.length ? start + times[n] : end));
      path.ys.push(y(isFalling ? most : least), y(isFalling ? least : most));
    }
  }

  // A label may reach half-way to the neighbours, if it still stands over its pulse.
  // Where only one value fits it is the phase, which is not drawn.
  labels({ starts, ends, kinds, sort }, first, after, band) {
    for (let n = first, left = this.start; n < after; n++) {
      const right = n + 1 < after ? Math.min(Math.max((ends[n] + starts[n + 1]) / 2, left), this.end) : this.end;
      if (right - left > 20 * this.pixel && ends[n] > this.start) {
        const [amplitude, frequency, phase] = kinds[n].words.map((word) => (word === "0 deg" ? "" : word));
        const choices =
          sort === "pulse"
            ? [[frequency, amplitude, phase], [amplitude, phase], [phase], [amplitude]]
            : [kinds[n].words];
        const texts = choices.map((words) => words.filter(Boolean).join(" \u00b7 ").replace(/\s/g, " "));
        const half = (text) => (ruler.measureText(text).width / 2 + 4) * this.pixel;
        const middle = (this.cut(starts[n]) + this.cut(ends[n])) / 2;
        const room = Math.min((right - left) / 2, (middle - left) / LEAST_OVER, (right - middle) / LEAST_OVER);
        const text = texts.find((each) => each && half(each) <= room);
        if (text)
          this.write(
            "labels",
            Math.min(Math.max(middle, left + half(text)), right - half(text)),
            band.ceiling - LINE_PX / 2 - 1,
            text,
          );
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
