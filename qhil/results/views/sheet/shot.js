// Unpacks the shot that `page.py` has put in the page.
"use strict";

const sheet = JSON.parse(document.getElementById("data").textContent);

// Times are whole numbers far below 2^53, so they are exact, and these words are made from their digits.
function timeWords(time) {
  const digits = String(Math.abs(Math.round(time)));
  const power = Math.min(Math.floor((digits.length - 1) / 3), 3),
    point = digits.length - 3 * power;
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
  times,
  i,
  q,
  least: i.reduce((a, b) => Math.min(a, b), 0),
  most: i.reduce((a, b) => Math.max(a, b), 0),
}));
const kinds = sheet.kinds.map(([origin, shape, size, what, ...words]) => ({
  origin: sheet.origins[origin],
  shape: shapes[shape],
  size,
  what,
  words,
}));
for (const lane of sheet.lanes) {
  lane.hasPulses = lane.tracks.pulse.gaps.length > 0;
  lane.tracks = Object.entries(lane.tracks)
    .filter(([, track]) => track.gaps.length)
    .map(([sort, track]) => {
      const starts = summed(track.gaps),
        ends = starts.map((start, n) => start + track.durations[n]);
      let latest = -Infinity;
      const reaches = ends.map((end) => (latest = Math.max(latest, end)));
      return {
        lane,
        sort,
        starts,
        ends,
        reaches,
        kinds: track.kinds.map((n) => kinds[n]),
        colour: sheet.colours[sort],
      };
    });
}
const slack = { times: summed(sheet.slack.gaps), values: sheet.slack.values };
slack.low = slack.values.reduce((a, b) => Math.min(a, b), 0);
slack.high = slack.values.reduce((a, b) => Math.max(a, b), 1);
