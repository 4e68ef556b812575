// Measures and levels photos in a browser. tilt_photo.tflite holds the whole estimator, so this only resizes and turns.
// A picture is an ImageBitmap or a canvas, and angles are counter-clockwise.
import { Tensor, getGlobalLiteRtPromise, loadAndCompile, loadLiteRt } from "@litertjs/core";

/** By the number that the model gives. */
export const REASONS = [
  "clearly tilted",
  "on its side",
  "on its side and tilted",
  "upside down",
  "upside down and tilted",
  "already level",
  "may well be level",
  "too little evidence of a tilt",
  "not sure which way is up",
  "a screenshot or other layout",
  "a 360° panorama",
  "the best guess",
];

export class TiltEstimator {
  #model;
  #size;

  /** Takes the addresses of the model and of a copy of @litertjs/core's wasm folder. */
  static async load({ model = "tilt_photo.tflite", wasm = "wasm/" } = {}) {
    const [response] = await Promise.all([fetch(model), getGlobalLiteRtPromise() ?? loadLiteRt(wasm)]);
    if (!response.ok) throw new Error(`${model} cannot be fetched (HTTP ${response.status}).`);
    const content = new Uint8Array(await response.arrayBuffer());
    const compiled = await loadAndCompile(content, { accelerator: "wasm" }).catch((cause) => {
      throw new Error(`${model} is damaged, or is not a .tflite file.`, { cause });
    });
    if (!compiled.getInputDetails().some(({ name }) => name === "aspect")) {
      compiled.delete();
      throw new Error(`${model} is another kind of model. Use the tilt_photo.tflite of an export.`);
    }
    return new TiltEstimator(compiled);
  }

  constructor(compiled) {
    this.#model = compiled;
    this.#size = compiled.getInputDetails().find(({ name }) => name === "pixels").shape[1];
  }

  /** `turnDeg` is the turn that `tilt-keras straighten` would make, and `eagerTurnDeg` the one of `--eager`. */
  async estimate(picture) {
    const inputs = {
      pixels: new Tensor(stretched(picture, this.#size), [1, this.#size, this.#size, 3]),
      aspect: new Tensor(Float32Array.of(picture.width / picture.height), [1]),
    };
    let outputs = {};
    try {
      outputs = await this.#model.run(inputs);
      const read = (name) => Math.round(1000 * outputs[name].toTypedArray()[0]) / 1000 + 0;
      return {
        tiltDeg: read("tilt_deg"),
        confidence: read("confidence"),
        turnDeg: read("turn_deg"),
        reason: REASONS[read("reason")],
        eagerTurnDeg: read("eager_turn_deg"),
        eagerReason: REASONS[read("eager_reason")],
      };
    } finally {
      for (const tensor of Object.values({ ...inputs, ...outputs })) tensor.delete();
    }
  }

  /** Frees the model, which the garbage collector cannot. */
  close() {
    this.#model.delete();
  }
}

/**
 * A turn as `quarters` (0 to 3) and `restDeg` (-45 to 45). `frame` is the size after the quarter turns, and `share` is
 * how much of each side the largest crop of that shape keeps, with no empty corner.
 */
export function levelling(width, height, turnDeg) {
  const whole = Math.round(turnDeg / 90);
  const restDeg = turnDeg - 90 * whole;
  const rest = (Math.abs(restDeg) * Math.PI) / 180;
  const share = 1 / (Math.cos(rest) + Math.sin(rest) * Math.max(width / height, height / width));
  return { quarters: whole & 3, restDeg, frame: whole & 1 ? [height, width] : [width, height], share };
}

/** An OffscreenCanvas with the picture turned and cropped, at its own resolution. */
export function level(picture, turnDeg) {
  const { restDeg, frame, share } = levelling(picture.width, picture.height, turnDeg);
  const canvas = new OffscreenCanvas(...frame.map((side) => Math.max(1, Math.floor(side * share))));
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = restDeg !== 0; // a quarter turn keeps every pixel as it is
  context.imageSmoothingQuality = "high";
  context.translate(canvas.width / 2, canvas.height / 2);
  context.rotate((-turnDeg * Math.PI) / 180);
  context.drawImage(picture, -picture.width / 2, -picture.height / 2);
  return canvas;
}

/** RGB, [size, size, 3]. Browsers shrink in ways of their own, some with aliasing, so the canvas is only left to halve. */
function stretched(picture, size) {
  let context = drawn(picture, Math.min(picture.width, picture.height) >= 2 * size ? 2 : 1);
  while (Math.min(context.canvas.width, context.canvas.height) >= 2 * size) context = drawn(context.canvas, 2);
  const { width, height } = context.canvas;
  const columns = resizedRows(context.getImageData(0, 0, width, height).data, height, width, 4, size);
  return resizedRows(columns, size, height, 3, size).map(Math.round);
}

/** On white, as Python shows transparency to the model. */
function drawn(picture, divisor) {
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side / divisor));
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(picture, 0, 0, width, height);
  return context;
}

/** [rows, length, channels] to [size, rows, 3], with the widening triangle of Pillow's bilinear filter. */
function resizedRows(values, rows, length, channels, size) {
  const resized = new Float32Array(size * rows * 3);
  const reach = Math.max(length / size, 1);
  for (let place = 0; place < size; place++) {
    const centre = ((place + 0.5) * length) / size - 0.5;
    const first = Math.max(0, Math.ceil(centre - reach));
    const count = Math.min(length - 1, Math.floor(centre + reach)) - first + 1;
    const weights = Array.from({ length: count }, (_, tap) => 1 - Math.abs(first + tap - centre) / reach);
    const total = weights.reduce((sum, weight) => sum + weight);
    for (let row = 0; row < rows; row++) {
      for (let colour = 0; colour < 3; colour++) {
        const start = (row * length + first) * channels + colour;
        let sum = 0;
        for (let tap = 0; tap < count; tap++) sum += weights[tap] * values[start + tap * channels];
        resized[(place * rows + row) * 3 + colour] = sum / total;
      }
    }
  }
  return resized;
}
