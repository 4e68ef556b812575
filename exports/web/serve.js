// Builds the page into dist/, a folder that any static host can serve, and serves that to this computer only.
import { cpSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { context, stop } from "esbuild";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const options = { model: { type: "string" }, port: { type: "string" } };

try {
  const { model: file = here("../default/tilt_photo.tflite"), port } = parseArgs({ options }).values;
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new Error(`There is no model file ${file}.`);
  if (port && !(/^\d+$/.test(port) && port < 2 ** 16)) throw new Error(`${port} is not a port from 0 to 65535.`);

  cpSync(file, here("dist/tilt_photo.tflite"), { dereference: true });
  // The page asks for neither threads nor JSPI, whose builds would double the folder.
  const filter = (path) => !/_(threaded|jspi)_internal\./.test(path);
  cpSync(here("node_modules/@litertjs/core/wasm"), here("dist/wasm"), { recursive: true, filter });
  for (const name of ["index.html", "page.css", "page.js"]) cpSync(here(name), here(`dist/${name}`));
  const bundle = await context({ entryPoints: [here("tilt.js")], bundle: true, format: "esm", outdir: here("dist") });
  await bundle.rebuild();
  const server = await bundle.serve({ host: "127.0.0.1", port: port && Number(port), servedir: here("dist") });
  // The server is a process of its own, which can outlive this one.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop().then(() => process.exit()));
  console.log(`Open http://127.0.0.1:${server.port}/ in a browser. Ctrl-C stops the server.`);
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
