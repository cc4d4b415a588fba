// Shows a picture, upscales it tile by tile, and saves the result.
import { complain, report } from "./activity.js";
import { byId } from "./elements.js";
import { magnify } from "./loupe.js";
import { newSurface } from "./picture.js";
import { SCALE } from "./pixels.js";
import { chosenProvider } from "./providers.js";
import { perform } from "./tasks.js";
import { tilesOf } from "./tiles.js";
import { timesOf } from "./times.js";

/** Of a pane's canvas. The magnifier and the saved file have all the pixels. */
const LONGEST_SHOWN_SIDE = 2048;

const sizeOf = ({ width, height }) => `${width} × ${height}`;

let finished;

/** Clears a pane's canvas for an image, and gives its context. */
function paneFor(id, { width, height }) {
  const scale = Math.min(LONGEST_SHOWN_SIDE / Math.max(width, height), 1);
  const sides = { width: Math.ceil(width * scale), height: Math.ceil(height * scale) };
  const context = Object.assign(byId(id), sides).getContext("2d");
  context.imageSmoothingQuality = "high";
  return context;
}

function showOriginal(image) {
  byId("pictures").style.setProperty("--aspect", image.width / image.height);
  byId("original-note").textContent = sizeOf(image);
  const pane = paneFor("original", image);
  pane.drawImage(image, 0, 0, pane.canvas.width, pane.canvas.height);
}

/** `result` has a `name` and an `image`. Without it, there is nothing to save. */
function offerToSave(result) {
  finished = result;
  byId("save").disabled = !result;
  byId("upscaled-note").textContent = result ? sizeOf(result.image) : "";
}

/** Puts a tile's upscaled pixels, less their margins, into the result and into its pane. */
async function place(pixels, { x, y }, result, pane, signal) {
  const inner = [x.from - x.start, y.from - y.start, x.to - x.from, y.to - y.from];
  const scaled = inner.map((length) => SCALE * length);
  const bitmap = await createImageBitmap(pixels, ...scaled);
  signal.throwIfAborted();
  result.putImageData(pixels, SCALE * x.start, SCALE * y.start, ...scaled);
  const inPane = ({ from, to }, side) =>
    [from, to].map((at) => Math.round((SCALE * at * pane.canvas[side]) / result.canvas[side]));
  const [[left, right], [top, bottom]] = [inPane(x, "width"), inPane(y, "height")];
  pane.drawImage(bitmap, left, top, right - left, bottom - top);
  bitmap.close();
}

export async function upscale({ name, surface, hasAlpha }, signal) {
  const original = surface.canvas;
  const size = { width: SCALE * original.width, height: SCALE * original.height };
  const pane = paneFor("upscaled", size);
  showOriginal(original);
  magnify(original);
  offerToSave(undefined);
  byId("timing").replaceChildren();
  report("Getting ready…");
  const provider = await chosenProvider();
  signal.throwIfAborted();

  const what = `${name} on ${provider.title}`;
  const ask = (task, { x, y }) => {
    const pixels = surface.getImageData(x.start, y.start, x.size, y.size);
    return perform(provider.name, task, { pixels, hasAlpha }, signal).catch(({ message }) => {
      throw new Error(`Upscaling ${what} failed: ${message}`);
    });
  };
  const result = newSurface(size.width, size.height);
  const tiles = tilesOf(original);
  let first;
  for (const [at, tile] of tiles.entries()) {
    const isTiled = tiles.length > 1;
    const count = isTiled ? `: tile ${at + 1} of ${tiles.length}` : "";
    report(`Upscaling ${what}${count}…`, isTiled ? at / tiles.length : undefined);
    const { pixels, milliseconds } = await ask("upscale", tile);
    first ??= milliseconds;
    await place(pixels, tile, result, pane, signal);
  }
  magnify(original, result.canvas);
  offerToSave({ name, image: result.canvas });

  report(`Timing ${what}…`);
  const [{ x, y }] = tiles;
  const remark = tiles.length > 1 ? `A run is one tile of ${x.size} × ${y.size}.` : "";
  byId("timing").append(timesOf({ first, ...(await ask("timeUpscaler", tiles[0])) }, remark));
  report(`Upscaled ${what}.`);
}

byId("save").addEventListener("click", async ({ target: button }) => {
  const [{ name, image }, label] = [finished, button.textContent];
  if (button.ariaBusy) {
    return;
  }
  Object.assign(button, { ariaBusy: "true", textContent: "Saving…" });
  try {
    const href = URL.createObjectURL(await image.convertToBlob());
    const download = `${name.replace(/\.\w+$/, "")}-upscaled.png`;
    Object.assign(document.createElement("a"), { href, download }).click();
    URL.revokeObjectURL(href);
  } catch {
    complain(`This browser cannot save a picture of ${sizeOf(image)}.`);
  }
  Object.assign(button, { ariaBusy: null, textContent: label });
});
