// A magnifier over each of the two pictures, both at the same place.
import { byId } from "./elements.js";
import { SCALE } from "./pixels.js";

const MAGNIFICATION = 4;
const KEY_STEP = 0.02;
const DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

const group = byId("pictures");
const frames = [...group.querySelectorAll(".frame")];
let images = [];
let place = [0.43, 0.42]; // in shares of the picture's width and height

function drawLoupe({ children: [pane, loupe] }, at) {
  const image = images[at];
  loupe.hidden = !image;
  loupe.style.left = `${pane.offsetLeft + place[0] * pane.offsetWidth}px`;
  loupe.style.top = `${pane.offsetTop + place[1] * pane.offsetHeight}px`;
  const side = Math.round(loupe.clientWidth * devicePixelRatio);
  if (!side) {
    return;
  }
  loupe.width = loupe.height = side;
  // However large the picture is, each of the result's pixels shows.
  const magnifiedWidth = Math.max(MAGNIFICATION * pane.offsetWidth, SCALE * images[0].width);
  const span = (loupe.clientWidth * image.width) / magnifiedWidth;
  const [left, top] = [place[0] * image.width - span / 2, place[1] * image.height - span / 2];
  const context = loupe.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.drawImage(image, left, top, span, span, 0, 0, side, side);
}

function drawLoupes() {
  frames.forEach(drawLoupe);
}

/** Takes the original and the result, if it is there, at their full sizes. */
export function magnify(...given) {
  images = given;
  drawLoupes();
}

function moveTo(...shares) {
  place = shares.map((share) => Math.min(Math.max(share, 0), 1));
  drawLoupes();
}

function follow({ target, offsetX, offsetY }) {
  moveTo(offsetX / target.offsetWidth, offsetY / target.offsetHeight);
}

for (const { firstElementChild: picture } of frames) {
  picture.addEventListener("pointerdown", follow);
  picture.addEventListener("pointermove", follow);
}

group.addEventListener("keydown", (event) => {
  const direction = DIRECTIONS[event.key];
  if (direction && !event.altKey && !event.metaKey) {
    event.preventDefault();
    moveTo(...place.map((share, axis) => share + direction[axis] * KEY_STEP));
  }
});

addEventListener("resize", drawLoupes);
