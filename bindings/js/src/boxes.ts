// Where an image lies in its tensor, and the way back from there.
import type { Tensor } from "onnxruntime-common";

import { type Area, images, sizeOf } from "./images.js";

/** The image's area, the tensor's width and height, and its part that is not a letterbox's bars. */
export function placement(tensor: Tensor): { area: Area; sides: number[]; picture: Area } {
  const image = images.get(tensor);
  if (!image) {
    throw new TypeError("the tensor does not stand for an image or a texture");
  }
  const { fit, area: given, channelsLast } = image.options;
  // A source that can be closed never changes its size, and has none afterwards.
  const live = image.canvas?.canvas ?? image.source;
  const whole = live && !("close" in live) ? sizeOf(live) : image.size;
  const area = given ?? { x: 0, y: 0, width: whole[0], height: whole[1] };
  const { dims } = tensor;
  const [height, width] = channelsLast && dims.length > 2 ? dims.slice(-3) : dims.slice(-2);
  const picture = { x: 0, y: 0, width, height };
  if (fit && fit !== "stretch") {
    const within = (side: number, most: number) => Math.min(Math.round(side) || 1, most);
    picture.width = within((area.width * height) / area.height, width);
    picture.height = within((area.height * width) / area.width, height);
  }
  if (fit === "letterbox") {
    picture.x = (width - picture.width) >> 1;
    picture.y = (height - picture.height) >> 1;
  }
  return { area, sides: [width, height], picture };
}

/**
 * Maps a detector's boxes from the pixels of an image's tensor to those of the image, and clips them
 * to its area. Each `stride` numbers start with a box's left, top, right and bottom.
 */
export function mapBoxes(tensor: Tensor, boxes: ArrayLike<number>, stride = 4): Float32Array {
  const { area, picture } = placement(tensor);
  const { flipX, flipY } = images.get(tensor)!.options;
  if (!Number.isInteger(stride) || stride < 4 || boxes.length % stride) {
    throw new TypeError(`${boxes.length} numbers are not boxes of ${stride} each, and at least 4`);
  }
  return Float32Array.from(boxes, (value, at) => {
    const edge = at % stride;
    if (edge >= 4) {
      return value;
    }
    const [start, side, isFlipped] =
      edge % 2 ? (["y", "height", flipY] as const) : (["x", "width", flipX] as const);
    const given = isFlipped ? boxes[at - edge + (edge ^ 2)] : value;
    const share = Math.min(Math.max((given - picture[start]) / picture[side], 0), 1);
    return area[start] + (isFlipped ? 1 - share : share) * area[side];
  });
}
