// The page: a card for each photo, and a camera whose picture is kept level.
import { TiltEstimator, level, levelling } from "./tilt.js";

const JPEG_QUALITY = 0.95;
const NUDGE_DEG = 0.1;
// Between camera frames. Browsers drop downloads that come much faster, too.
const PAUSE_MS = 150;

const find = (selector, parent = document) => parent.querySelector(selector);
const pause = () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
const status = find("#status");
const camera = find("#camera");
const video = find("video");

const loading = TiltEstimator.load();
// Photos are opened one at a time, so that a large batch takes no more memory than its largest photo.
let queue = loading.then(
  () => (status.textContent = ""),
  (error) => (status.textContent = `The model did not load. ${error.message ?? "The wasm folder is missing."}`),
);

function inTurn(name, job) {
  queue = queue.then(job).catch((error) => complain(`${name}: ${error.message}`));
}

function complain(text) {
  find("#problems").append(Object.assign(document.createElement("li"), { textContent: text }));
}

async function withBitmap(source, use) {
  const bitmap = await createImageBitmap(source).catch((cause) => {
    throw new Error("this browser cannot open it as a photo.", { cause });
  });
  try {
    return await use(bitmap);
  } finally {
    bitmap.close();
  }
}

async function measure(source) {
  const estimator = await loading;
  return withBitmap(source, async (bitmap) => {
    return { width: bitmap.width, height: bitmap.height, ...(await estimator.estimate(bitmap)) };
  });
}

function inWords(angleDeg, digits) {
  const size = Number(Math.abs(angleDeg).toFixed(digits));
  return size ? `${size}° ${angleDeg > 0 ? "counter-clockwise" : "clockwise"}` : "0°";
}

function finding({ tiltDeg, confidence }) {
  return `Tilt ${inWords(tiltDeg, 1)}, confidence ${Math.round(100 * confidence)}%`;
}

/** Shows what `level` would make, without touching a pixel. */
function preview(element, { width, height }, turnDeg) {
  const { frame, share } = levelling(width, height, turnDeg);
  element.parentElement.style.setProperty("--shape", frame[0] / frame[1]);
  element.style.width = `${(100 * width) / frame[0]}%`;
  element.style.transform = `rotate(${-turnDeg}deg) scale(${1 / share})`;
}

async function save(file, turnDeg) {
  let content = file;
  let name = file.name.replace(/(\.[^.]*)?$/, "-level$1");
  if (turnDeg) {
    // What is not a camera's format may be lossless or transparent.
    const [type, ending] = /jpeg|hei[cf]/.test(file.type) ? ["image/jpeg", ".jpg"] : ["image/png", ".png"];
    content = await withBitmap(file, (bitmap) => level(bitmap, turnDeg).convertToBlob({ type, quality: JPEG_QUALITY }));
    name = name.replace(/(\.[^.]*)?$/, ending);
  }
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000); // nothing tells when a download has read it
  await pause();
}

function cardFor(file, measured) {
  const card = find("template").content.firstElementChild.cloneNode(true);
  const [image, slider] = [find("img", card), find("input", card)];
  const button = (name) => find(`[name=${name}]`, card);
  // The quarter is kept apart from the slider, which would otherwise jump from one end to the other at 45°.
  let quarterDeg;
  const turn = () => 180 - ((540 - quarterDeg - slider.valueAsNumber) % 360);

  function show() {
    preview(image, measured, turn());
    const words = turn() ? `Turned ${inWords(turn(), 2)}` : "Not turned";
    find("output", card).value = slider.ariaValueText = words;
  }

  function turnBy(turnDeg) {
    const { quarters, restDeg } = levelling(measured.width, measured.height, turnDeg);
    [quarterDeg, slider.value] = [90 * quarters, restDeg];
    show();
  }

  find("h2", card).textContent = card.ariaLabel = file.name;
  find(".finding", card).textContent = `${finding(measured)}: ${measured.reason}.`;
  image.src = URL.createObjectURL(file);
  slider.oninput = show;
  button("left").onclick = () => turnBy(turn() + NUDGE_DEG);
  button("right").onclick = () => turnBy(turn() - NUDGE_DEG);
  button("quarter").onclick = () => turnBy(turn() - 90);
  button("original").onclick = () => turnBy(0);
  button("guess").onclick = () => turnBy(measured.eagerTurnDeg);
  button("guess").disabled = !measured.eagerTurnDeg;
  button("save").onclick = () => inTurn(file.name, save.bind(null, file, turn()));
  turnBy(measured.turnDeg);
  return card;
}

/** New photos go on top, in the order that they came in. */
function add(files) {
  let previous;
  find("#problems").replaceChildren();
  for (const [index, file] of files.entries()) {
    inTurn(file.name, async () => {
      await loading;
      status.textContent = `Measuring ${index + 1} of ${files.length}…`;
      const card = cardFor(file, await measure(file).finally(() => (status.textContent = "")));
      previous ? previous.after(card) : find("main").prepend(card);
      previous = card;
      find("#save-all").hidden = find("main").children.length < 2;
    });
  }
}

async function runCamera() {
  if (!isSecureContext) throw new Error("browsers offer it only over HTTPS, or on this computer's own address.");
  await loading;
  const wanted = { facingMode: "environment", width: { ideal: 1920 }, height: { ideal: 1440 } };
  const stream = (video.srcObject = await navigator.mediaDevices.getUserMedia({ video: wanted }));
  const stop = () => stream.getTracks().forEach((track) => track.stop());
  find("#stop").onclick = stop;
  try {
    camera.hidden = false;
    await video.play();
    for (; stream.active; await pause()) {
      if (document.hidden) continue;
      const measured = await measure(video);
      // The screen turns with the camera, so a quarter turn would lay the scene on its side.
      preview(video, measured, levelling(measured.width, measured.height, measured.eagerTurnDeg).restDeg);
      const isUnsure = measured.eagerReason === "not sure which way is up";
      find(".finding", camera).textContent = isUnsure ? "Not sure which way is up." : `${finding(measured)}.`;
    }
  } finally {
    stop();
  }
}

find("#start").onclick = async ({ currentTarget: start }) => {
  start.disabled = true;
  find("#problems").replaceChildren();
  await runCamera().catch((error) => complain(`The camera is not available: ${error.message}`));
  [start.disabled, camera.hidden, video.srcObject] = [false, true, null];
};

find("#take").onclick = async () => {
  const frame = await withBitmap(video, (bitmap) => level(bitmap, 0).convertToBlob({ type: "image/jpeg", quality: 1 }));
  const time = new Date().toTimeString().slice(0, 8).replaceAll(":", "");
  add([new File([frame], `camera-${time}.jpg`, { type: frame.type })]);
};

find("#choose").onclick = () => find("#files").click();
find("#files").onchange = ({ target }) => {
  add([...target.files]);
  target.value = ""; // or choosing the same photo again would do nothing
};
find("#save-all").onclick = () => document.querySelectorAll("[name=save]").forEach((button) => button.click());
document.onpaste = (event) => add([...event.clipboardData.files]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  add([...event.dataTransfer.files]);
};
