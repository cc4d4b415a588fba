// The page's controls. A picture is upscaled, and a model is timed.
import { complain, report, start } from "./activity.js";
import { byId } from "./elements.js";
import { readModel, showModel } from "./model.js";
import { readPicture } from "./picture.js";
import { upscale } from "./upscaling.js";

const isModel = ({ name }) => /\.onnx$/i.test(name);

/** Files are numbered as they are chosen, so that a slow one never replaces a later one. */
let [lastChosen, lastShown] = [0, -1];
let picture;
let modelJob;

function upscalePicture() {
  document.body.classList.remove("with-model");
  start(async (signal) => (picture ? upscale(picture, signal) : report("Choose a picture.")));
}

function timeModel() {
  document.body.classList.add("with-model");
  start(modelJob);
}

function isLatest(number) {
  lastShown = Math.max(lastShown, number);
  return number === lastShown;
}

async function openPicture(file, number) {
  const read = await readPicture(file);
  picture ??= read;
  if (isLatest(number)) {
    picture = read;
    upscalePicture();
  }
}

async function openModel(files, number) {
  const model = await readModel(files.toSorted((a, b) => isModel(b) - isModel(a)));
  if (isLatest(number)) {
    modelJob = showModel(model);
    timeModel();
  }
}

/** A file that cannot be used leaves the page as it was, with a complaint. */
async function open([...files], areModel = files.some(isModel)) {
  if (files.length === 0) {
    return;
  }
  const number = ++lastChosen;
  complain();
  byId("pickers").ariaBusy = "true";
  const opening = areModel ? openModel(files, number) : openPicture(files[0], number);
  await opening.catch((error) => complain(error.message));
  if (number === lastChosen) {
    byId("pickers").ariaBusy = null;
  }
}

async function openExample() {
  try {
    await openPicture(new File([await (await fetch("picture.png")).blob()], "picture.png"), 0);
  } catch {
    if (lastShown < 0) {
      report("The sample picture cannot be loaded. Choose one of your own.");
    }
  }
}

function onDrag(event) {
  event.preventDefault(); // or the browser would leave the page for the file
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") {
    open(event.dataTransfer.files);
  }
}

function addPicker(button, input, areModel) {
  byId(button).addEventListener("click", () => byId(input).click());
  byId(input).addEventListener("change", ({ target }) => {
    open(target.files, areModel);
    target.value = ""; // so that choosing the same file again counts as a change
  });
}

function onRequest(id, type, action) {
  byId(id).addEventListener(type, () => {
    complain();
    action();
  });
}

["dragover", "dragleave", "drop"].forEach((type) => addEventListener(type, onDrag));
addEventListener("paste", ({ clipboardData }) => open(clipboardData.files));
addEventListener("submit", (event) => event.preventDefault());
addPicker("pick", "file");
addPicker("pick-model", "model-files", true);
onRequest("providers", "change", upscalePicture);
onRequest("back", "click", upscalePicture);
onRequest("inputs", "submit", timeModel);

openExample();
