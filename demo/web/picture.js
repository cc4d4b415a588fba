// Reads a picture, in any format that the browser shows.

/** The last chunk is IEND. */
function isWholePng(view) {
  const IEND = 0x49454e44;
  for (let at = 8; at + 12 <= view.byteLength; at += 12 + view.getUint32(at)) {
    if (view.getUint32(at + 4) === IEND) {
      return true;
    }
  }
  return false;
}

/** The end marker follows the first scan. The segments before that may hold a thumbnail's. */
function isWholeJpeg(view) {
  const [SCAN, END, FILL] = [0xffda, 0xffd9, 0xffff];
  let at = 2;
  while (at + 4 <= view.byteLength && view.getUint16(at) !== SCAN) {
    at += view.getUint16(at) === FILL ? 1 : 2 + view.getUint16(at + 2);
  }
  while (at + 2 <= view.byteLength && view.getUint16(at) !== END) {
    at++;
  }
  return at + 2 <= view.byteLength;
}

/** A trailer follows the last block. */
function isWholeGif(view) {
  const [EXTENSION, IMAGE] = [0x21, 0x2c];
  const byte = (at) => (at < view.byteLength ? view.getUint8(at) : 0);
  const paletteBytes = (flags) => (flags & 0x80 ? 6 << (flags & 7) : 0);
  let at = 13 + paletteBytes(byte(10));
  while (byte(at) === EXTENSION || byte(at) === IMAGE) {
    at += byte(at) === IMAGE ? 11 + paletteBytes(byte(at + 9)) : 2;
    while (byte(at) > 0) {
      at += 1 + byte(at);
    }
    at++;
  }
  return at < view.byteLength;
}

/** Browsers show what there is of a file that is cut short. These tell, by its first two bytes. */
const WHOLENESS = {
  0x8950: isWholePng,
  0xffd8: isWholeJpeg,
  0x4749: isWholeGif,
  0x5249: (webp) => 8 + webp.getUint32(4, true) <= webp.byteLength,
  0x424d: (bmp) => bmp.getUint32(2, true) <= bmp.byteLength,
};

async function decode(file) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  try {
    await image.decode();
    return image;
  } catch {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

/** A context on a canvas of its own. Beyond its limits, a browser throws or draws nothing. */
export function newSurface(width, height) {
  try {
    const context = new OffscreenCanvas(width, height).getContext("2d", {
      willReadFrequently: true,
    });
    const corner = [width - 1, height - 1, 1, 1];
    context.fillRect(...corner);
    if (context.getImageData(...corner).data[3] > 0) {
      context.clearRect(...corner);
      return context;
    }
  } catch (error) {
    console.warn(error);
  }
  throw new Error(`This browser cannot hold a picture of ${width} × ${height}. Try a smaller one.`);
}

function isOpaque(surface) {
  const { data } = surface.getImageData(0, 0, surface.canvas.width, surface.canvas.height);
  let at = 3;
  while (at < data.length && data[at] === 255) {
    at += 4;
  }
  return at >= data.length;
}

/** Gives its `name`, a `surface` with its pixels, and whether it `hasAlpha`. */
export async function readPicture(file) {
  const image = await decode(file);
  const view = new DataView(await file.arrayBuffer());
  if (WHOLENESS[view.getUint16(0)]?.(view) === false) {
    throw new Error(`${file.name} is cut short. Its download may not have finished.`);
  }
  const surface = newSurface(image.naturalWidth, image.naturalHeight);
  surface.drawImage(image, 0, 0);
  return { name: file.name, surface, hasAlpha: !isOpaque(surface) };
}
