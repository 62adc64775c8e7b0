// Where pictures come from: a photo that is chosen, dropped or pasted, or the camera.

import * as api from "./api.js";
import { isOpen } from "./dialog.js";
import { byId, sentence, write } from "./dom.js";
import { clearFaces, showFaces } from "./faces.js";

const BETWEEN_FRAMES = 120; // milliseconds, so that one page leaves the service to others too
const AFTER_TROUBLE = 1500;
const JPEG_QUALITY = 0.9;
const CAMERA = { video: { facingMode: "user", width: { ideal: 960 }, height: { ideal: 720 } } };
const CAMERA_TROUBLE = {
  NotAllowedError: "The camera was not allowed. Allow it in the browser's settings for this page.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera is in use by another program.",
};

const image = byId("photo");
const video = byId("video");
let shown = null; // the photo on the stage, and its pixels
let turn = 0; // counts what was put on the stage, so that a late answer is dropped

/** Empty the stage, and turn the camera off. */
export function reset() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  URL.revokeObjectURL(image.src);
  image.removeAttribute("src");
  shown = null;
  byId("camera").textContent = "Turn on camera";
  display(null);
  clearFaces();
  report({});
  return ++turn;
}

/** Ask about the photo on the stage, as after a change to the gallery. */
export async function identifyShown() {
  if (!shown) return;
  const mine = ++turn;
  const { photo, picture } = shown;
  report({ status: "Looking for faces…", busy: true });
  const outcome = await identify(photo, picture, mine);
  if (outcome.status && !picture) outcome.status += " This browser cannot show the photo itself.";
  if (mine === turn) report(outcome);
}

async function identify(photo, picture, mine) {
  try {
    const rows = await api.identify(photo);
    if (rows[0].frame) picture = await showFrame(photo, rows[0].frame, mine);
    return mine === turn ? { status: showFaces(rows, photo, picture) } : {};
  } catch (error) {
    if (mine === turn) clearFaces();
    return { error: sentence(error.message) };
  }
}

/** Put the frame that the service looked at in place of an animation, if the browser can. */
async function showFrame(photo, frameIndex, mine) {
  try {
    const decoder = new ImageDecoder({ data: await photo.arrayBuffer(), type: photo.type });
    const picture = await createImageBitmap((await decoder.decode({ frameIndex })).image);
    const canvas = new OffscreenCanvas(picture.width, picture.height);
    canvas.getContext("2d").drawImage(picture, 0, 0);
    const still = await canvas.convertToBlob();
    if (mine === turn) {
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(still);
    }
    return picture;
  } catch {
    return null; // and so no box is drawn on the wrong frame
  }
}

async function showPhoto(photo) {
  if (!photo || isOpen() || byId("main").hidden) return;
  const mine = reset();
  report({ status: "Reading the photo…", busy: true });
  const picture = await createImageBitmap(photo).catch(() => null);
  if (mine !== turn) return;
  shown = { photo, picture };
  if (picture) {
    image.src = URL.createObjectURL(photo);
    display(image, picture.width / picture.height);
  }
  await identifyShown();
}

async function startCamera() {
  const mine = reset();
  if (!navigator.mediaDevices) {
    return report({ error: "A browser offers its camera only to localhost, or over HTTPS." });
  }
  report({ status: "Waiting for the camera…", busy: true });
  try {
    const stream = await navigator.mediaDevices.getUserMedia(CAMERA);
    if (mine !== turn) return stream.getTracks().forEach((track) => track.stop());
    video.srcObject = stream;
    stream.getVideoTracks()[0].onended = () => cameraFailed("The camera has stopped.");
    byId("camera").textContent = "Turn off camera";
    await video.play();
    await watch(mine);
  } catch (error) {
    if (mine === turn) cameraFailed(CAMERA_TROUBLE[error.name] ?? `The camera failed: ${error}`);
  }
}

function cameraFailed(error) {
  reset();
  report({ error });
}

/** One frame at a time, so that a slow service drops frames rather than fall behind. */
async function watch(mine) {
  while (mine === turn) {
    let outcome = {};
    display(video, video.videoWidth / video.videoHeight);
    if (!document.hidden && !isOpen()) {
      const { photo, picture } = await grabFrame();
      outcome = await identify(photo, picture, mine);
      if (mine === turn) report(outcome);
    }
    await new Promise((wake) => setTimeout(wake, outcome.error ? AFTER_TROUBLE : BETWEEN_FRAMES));
  }
}

async function grabFrame() {
  const picture = document.createElement("canvas");
  picture.width = video.videoWidth;
  picture.height = video.videoHeight;
  // In main memory, since it is read back at once.
  picture.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0);
  const jpeg = await new Promise((done) => picture.toBlob(done, "image/jpeg", JPEG_QUALITY));
  const moment = new Date().toISOString().replace(/\..*/, "Z");
  return { photo: new File([jpeg], `camera ${moment}`), picture };
}

function display(element, ratio = 1) {
  image.hidden = element !== image;
  video.hidden = element !== video;
  byId("frame").hidden = !element;
  byId("frame").style.setProperty("--ratio", ratio);
  byId("placeholder").hidden = Boolean(element);
}

function report({ status = "", error = "", busy = false }) {
  write(byId("status"), status);
  write(byId("look-error"), error);
  byId("stage").ariaBusy = String(busy);
}

byId("camera").onclick = () => (video.srcObject ? reset() : startCamera());
byId("choose").onclick = byId("placeholder").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  showPhoto(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
document.addEventListener("paste", (event) => showPhoto(event.clipboardData.files[0]));
// A drop anywhere counts, since a near miss would leave the page for the photo.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("stage").classList.toggle("dropping", type === "dragover");
    if (type === "drop") showPhoto(event.dataTransfer.files[0]);
  });
}
