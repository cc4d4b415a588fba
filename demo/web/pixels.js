// Upscales pixels with a model that knows only opaque pictures.
export const SCALE = 2;

/** Three planes of floats. `valueOf` gets a channel's level and the alpha, from 0 to 1. */
export function planesOf({ width, height, data }, valueOf = (level, alpha) => level * alpha) {
  const area = width * height;
  const planes = new Float32Array(3 * area);
  for (let channel = 0; channel < 3; channel++) {
    for (let pixel = 0; pixel < area; pixel++) {
      const [level, alpha] = [data[4 * pixel + channel], data[4 * pixel + 3]];
      planes[channel * area + pixel] = valueOf(level / 255, alpha / 255);
    }
  }
  return planes;
}

/** Keeps an upscaled alpha between those of the four nearest pixels, so that flat areas stay exact. */
function limited(alpha, x, y, { width, height, data }) {
  const [left, right] = [Math.max((x - 1) >> 1, 0), Math.min((x + 1) >> 1, width - 1)];
  const [top, bottom] = [Math.max((y - 1) >> 1, 0), Math.min((y + 1) >> 1, height - 1)];
  const near = [
    top * width + left,
    top * width + right,
    bottom * width + left,
    bottom * width + right,
  ];
  const alphas = near.map((pixel) => data[4 * pixel + 3]);
  return Math.min(Math.max(alpha, Math.min(...alphas)), Math.max(...alphas));
}

/**
 * `upscale` turns planes into larger ones. It gets the colours times the alpha, so that invisible
 * pixels leave no fringe. With `hasAlpha`, it then gets the alpha as a grey picture.
 */
export async function upscalePixels(pixels, hasAlpha, upscale) {
  const colours = await upscale(planesOf(pixels));
  const alphas = hasAlpha ? await upscale(planesOf(pixels, (_, alpha) => alpha)) : undefined;
  const result = new ImageData(SCALE * pixels.width, SCALE * pixels.height);
  const { width, height, data } = result;
  const area = width * height;
  for (let pixel = 0; pixel < area; pixel++) {
    let alpha = Infinity;
    for (let channel = 0, at = pixel; channel < 3; channel++, at += area) {
      const own = alphas?.[at] ?? 1;
      data[4 * pixel + channel] = (255 * colours[at]) / own;
      alpha = Math.min(alpha, 255 * own);
    }
    data[4 * pixel + 3] = alphas
      ? limited(alpha, pixel % width, Math.floor(pixel / width), pixels)
      : 255;
  }
  return result;
}
