"use strict";
// All turns are in degrees counter-clockwise, as in the table. CSS turns the other way.

const CELL = 96;  // the width that each photo has in the strip
const KEPT_PICTURES = 120;
const SHORTEST_LINE = 20;
const SMALLEST_GUESS = 0.1;  // less is not worth encoding a photo again

const $ = id => document.getElementById(id);
const report = JSON.parse($("data").textContent);
const photos = report.photos.map((photo, index) => ({
  ...photo, index, ...Object.fromEntries(report.columns.map((column, at) => [column, photo.row[at]])),
}));
const ranked = report.order.map(index => photos[index]);

// The photos that the filter lets through, and which of them is on show.
let list = ranked, position = 0, current;
let showsBefore = false, showsGrid = true, isSetByHand = false;

// Decisions. Each has an entry of its own in the browser's storage, so that two tabs never undo each other's work.

const PREFIX = `tilt-keras 1 ${report.id} `;
const stored = new Map();

function inStorage(use) {
  try {
    use(localStorage);
  } catch {
    $("notice").textContent = "This browser does not keep your decisions. Save the table before you leave the page.";
  }
}

function store(key, value) {
  if (value === undefined) stored.delete(String(key));
  else stored.set(String(key), value);
  inStorage(storage => value === undefined ? storage.removeItem(PREFIX + key) : storage.setItem(PREFIX + key, value));
}

function restore() {
  stored.clear();
  inStorage(storage => {
    for (const [key, value] of Object.entries(storage)) {
      if (key.startsWith(PREFIX)) stored.set(key.slice(PREFIX.length), Number(value));
    }
  });
}

const decision = photo => stored.get(String(photo.index));
const isDecided = photo => decision(photo) !== undefined;
const turnOf = photo => decision(photo) ?? photo.turned_deg;
// What Accept would apply. For a photo that is left alone, that is the best guess.
const guessOf = photo => Math.abs(photo.tilt_deg) < SMALLEST_GUESS ? 0 : wrapped(-photo.tilt_deg);
const offerOf = photo => decision(photo) || photo.turned_deg || guessOf(photo);
const shownTurn = () => showsBefore ? 0 : offerOf(current);

// Geometry

const restOf = degrees => degrees - 90 * Math.round(degrees / 90);

function wrapped(degrees) {
  const rounded = Math.round(1000 * (degrees - 360 * Math.round(degrees / 360))) / 1000;
  return rounded === -180 ? 180 : rounded + 0;
}

// The size of the result, as `levelling` in photos/geometry.py gives it, and the size of the uncropped frame.
function sizesAfter(width, height, turn) {
  if (Math.round(turn / 90) % 2) [width, height] = [height, width];
  const rest = Math.abs(restOf(turn)) * Math.PI / 180, cos = Math.cos(rest), sin = Math.sin(rest);
  const bounds = [cos * width + sin * height, cos * height + sin * width];
  const share = Math.min(width / bounds[0], height / bounds[1]);
  return report.keepFrame ? [bounds, bounds] : [[share * width, share * height], [width, height]];
}

// Pictures are loaded when they come into view, and only the latest are kept.

const pictures = new Map();

function pictureOf(photo) {
  const picture = pictures.get(photo) ?? new Promise(resolve => {
    if (!photo.preview) return resolve();
    const script = document.createElement("script");
    script.src = `${report.folderUrl}/${photo.preview}.js`;
    script.onload = script.onerror = () => {
      script.remove();
      resolve(script.picture);
    };
    document.head.append(script);
  });
  pictures.delete(photo);
  pictures.set(photo, picture);
  if (pictures.size > KEPT_PICTURES) pictures.delete(pictures.keys().next().value);
  return picture;
}

// Drawing

const inWords = turn => `${+Math.abs(turn).toFixed(2)}° ${turn > 0 ? "counter-clockwise" : "clockwise"}`;
const kindOf = photo => turnOf(photo) ? "turned" : "alone";

function draw() {
  const photo = current, turned = photos.filter(turnOf).length;
  $("counts").textContent =
    `${turned} to turn, ${photos.length - turned} left alone, ${photos.filter(isDecided).length} decided by you`;
  $("position").textContent = `${photo ? position + 1 : 0} of ${list.length}`;
  $("controls").disabled = !photo;
  $("before").setAttribute("aria-pressed", showsBefore);
  $("grid").setAttribute("aria-pressed", showsGrid);
  $("frame").classList.toggle("grid", showsGrid);
  drawStrip();
  if (!photo) {
    $("name").textContent = "No photos here";
    for (const id of ["reason", "verdict", "view"]) $(id).textContent = "";
    return;
  }
  const turn = turnOf(photo), offer = offerOf(photo);
  $("name").textContent = photo.file.replace(/^\.\//, "");
  $("reason").textContent = `${photo.reason}, confidence ${photo.confidence.toFixed(2)}`;
  $("verdict").className = kindOf(photo);
  $("verdict").textContent = isDecided(photo)
    ? (turn ? `✓ Accepted: ${inWords(turn)}` : "✓ Declined: left alone")
    : (turn ? `Turned ${inWords(turn)} unless you decline` : "Left alone unless you accept");
  $("view").textContent = showsBefore || !offer ? "Before" : turn ? "After" : `Best guess: ${inWords(offer)}`;
  $("slider").value = restOf(shownTurn());
  if (document.activeElement !== $("angle")) $("angle").value = shownTurn();
  pictureOf(photo).then(picture => {
    if (photo !== current) return;
    if (!picture) {
      const folder = `Keep the folder ${report.folderName} beside this page.`;
      $("view").textContent = `No preview. ${photo.trouble ?? folder}`;
    } else if ($("photo").getAttribute("src") !== picture) {
      $("photo").src = picture;
    } else if ($("photo").complete) {
      drawPhoto();
    }
  });
}

function drawPhoto() {
  const image = $("photo");
  if (!image.naturalWidth) return;
  const turn = shownTurn();
  const [result, frame] = sizesAfter(image.naturalWidth, image.naturalHeight, turn);
  const scale = Math.min($("stage").clientWidth / frame[0], $("stage").clientHeight / frame[1]);
  Object.assign(image.style, { width: `${scale * image.naturalWidth}px`, rotate: `${-turn}deg` });
  Object.assign($("frame").style, { width: `${scale * result[0]}px`, height: `${scale * result[1]}px` });
  image.hidden = $("frame").hidden = false;
}

// The strip is as wide as all its photos, and holds only those in view.
const cells = new Map();

function drawStrip() {
  $("track").style.width = `${CELL * list.length}px`;
  const first = Math.floor($("strip").scrollLeft / CELL);
  const inView = list.slice(first, first + Math.ceil($("strip").clientWidth / CELL) + 1);
  for (const [photo, cell] of cells) {
    if (inView.includes(photo)) continue;
    cell.remove();
    cells.delete(photo);
  }
  inView.forEach((photo, offset) => {
    const cell = cells.get(photo) ?? newCell(photo), turn = turnOf(photo);
    cell.style.left = `${CELL * (first + offset) + 2}px`;
    cell.className = kindOf(photo);
    cell.setAttribute("aria-current", photo === current);
    cell.onclick = () => goTo(first + offset);
    cell.firstChild.style.rotate = `${-turn}deg`;
    cell.lastChild.textContent = (isDecided(photo) ? "✓ " : "") + (turn ? `${+turn.toFixed(1)}°` : "left alone");
  });
}

function newCell(photo) {
  const cell = document.createElement("button"), image = new Image();
  Object.assign(cell, { title: photo.file, tabIndex: -1 });
  Object.assign(image, { alt: "", decoding: "async" });
  pictureOf(photo).then(picture => picture && (image.src = picture));
  cell.append(image, document.createElement("span"));
  $("track").append(cell);
  cells.set(photo, cell);
  return cell;
}

// Actions

function goTo(wanted) {
  position = Math.max(0, Math.min(wanted, list.length - 1));
  if (current !== list[position]) {
    current = list[position];
    // Nobody may judge one photo by the picture of another.
    $("photo").hidden = $("frame").hidden = true;
    $("photo").removeAttribute("src");
    $("angle").blur();
  }
  showsBefore = current !== undefined && decision(current) === 0;
  isSetByHand = false;
  if (current) store("at", current.index);
  $("track").style.width = `${CELL * list.length}px`;
  $("strip").scrollLeft = CELL * (position + 0.5) - $("strip").clientWidth / 2;
  draw();
}

function decide(turn) {
  store(current.index, turn === undefined ? turn : wrapped(turn));
  showsBefore = decision(current) === 0;
  isSetByHand = turn !== undefined;
  draw();
}

function decideAndGoOn(turn) {
  decide(turn);
  goTo(position + 1);
}

function save() {
  const cell = value => /[",;]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value;
  const rows = photos.map(photo => {
    const row = isDecided(photo) ? { ...photo, turned_deg: decision(photo), reason: "decided in the review" } : photo;
    return report.columns.map(column => cell(String(row[column])));
  });
  // Browsers number a name that is taken, and the hint below would then name an older table.
  const now = new Date(), local = new Date(now - 60000 * now.getTimezoneOffset()).toISOString();
  const name = `angles-${local.slice(0, 19).replaceAll(":", "").replace("T", "-")}.csv`;
  const text = `\ufeff${[report.columns, ...rows].join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  $("notice").textContent = "To apply the table, run tilt-keras straighten on the same photos, without --dry-run " +
    `and with --angles ~/Downloads/${name}`;
}

const ACTIONS = {
  previous: ["arrowleft", () => goTo(position - 1)],
  next: ["arrowright", () => goTo(position + 1)],
  accept: ["a", () => decideAndGoOn(isSetByHand ? decision(current) : offerOf(current))],
  decline: ["d", () => decideAndGoOn(0)],
  undo: ["u", () => decide(undefined)],
  before: ["b", () => { showsBefore = !showsBefore; draw(); }],
  grid: ["g", () => { showsGrid = !showsGrid; draw(); }],
  left: ["l", () => decide(shownTurn() + 90)],
  right: ["r", () => decide(shownTurn() - 90)],
  save: ["s", save],
};
const KEYS = new Map([
  ...Object.values(ACTIONS),
  ["arrowup", () => decide(shownTurn() + 0.1)],
  ["arrowdown", () => decide(shownTurn() - 0.1)],
  ["home", () => goTo(0)],
  ["end", () => goTo(list.length)],
]);
const FILTERS = {
  all: () => true,
  close: (_, rank) => rank < report.closeCalls,
  turned: turnOf,
  alone: photo => !turnOf(photo),
  decided: isDecided,
  open: photo => !isDecided(photo),
};

for (const [id, [, action]] of Object.entries(ACTIONS)) $(id).onclick = action;

document.onkeydown = event => {
  const key = event.key.toLowerCase(), action = KEYS.get(key);
  const isForAField = key.length > 1 && event.target.matches("input, select");
  if (!action || isForAField || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A letter that is held down would decide photos that nobody has seen.
  if ((list.length || key === "s") && !(event.repeat && key.length === 1)) action();
};

$("filter").onchange = () => {
  list = ranked.filter(FILTERS[$("filter").value]);
  $("filter").blur();
  goTo(0);
};
$("slider").oninput = () => decide(shownTurn() - restOf(shownTurn()) + $("slider").valueAsNumber);
$("slider").onpointerup = () => $("slider").blur();  // the arrow keys step through the photos again
$("angle").oninput = () => Number.isFinite($("angle").valueAsNumber) && decide($("angle").valueAsNumber);
$("angle").onkeydown = event => event.key === "Enter" && $("angle").blur();

$("stage").onpointerdown = down => {
  if (down.button || $("photo").hidden) return;
  const stage = $("stage"), box = stage.getBoundingClientRect();
  const drawLine = (from, to) => [from, to].forEach((point, end) => {
    $("line").setAttribute(`x${end + 1}`, point.clientX - box.left);
    $("line").setAttribute(`y${end + 1}`, point.clientY - box.top);
  });
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = move => drawLine(down, move);
  stage.onpointerup = stage.onpointercancel = up => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    drawLine(down, down);
    const dx = up.clientX - down.clientX, dy = up.clientY - down.clientY;
    if (up.type !== "pointerup" || Math.hypot(dx, dy) < SHORTEST_LINE) return;
    decide(Math.round(100 * (shownTurn() + restOf(Math.atan2(dy, dx) * 180 / Math.PI))) / 100);
  };
};

$("photo").onload = drawPhoto;
$("strip").onscroll = drawStrip;
$("strip").addEventListener("wheel", event => { $("strip").scrollLeft += event.deltaY; }, { passive: true });
new ResizeObserver(draw).observe($("stage"));
window.onstorage = () => { restore(); draw(); };

$("failures").hidden = !report.failures.length;
$("failures").firstChild.textContent = `${report.failures.length} failed`;
$("failures").lastChild.textContent = report.failures.join("\n");
$("filter").value = "all";  // browsers bring a field's value back after a reload
restore();
goTo(ranked.indexOf(photos[stored.get("at")]));
