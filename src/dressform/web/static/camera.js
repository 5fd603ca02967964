// Take a photo with the device's camera.

import { $, createElement, encodeCanvas } from "./dom.js";

/** Return the photo as a File, or undefined if the user cancels or the device's camera app is opened instead. */
export async function takePhoto() {
  // A phone's camera app takes better photos, and a page on plain HTTP has no access to the video stream.
  if (!navigator.mediaDevices || matchMedia("(pointer: coarse)").matches) return $("#camera-file").click();
  const dialog = $("#camera"), video = $("video", dialog);
  const stream = await navigator.mediaDevices.getUserMedia({ video: { height: { ideal: 1440 } } }).catch(() => {
    throw new Error("No camera is available, or the browser may not use it. Choose a photo instead.");
  });
  try {
    video.srcObject = stream;
    await video.play();
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (dialog.returnValue !== "take") return undefined;
    const frame = createElement("canvas", { width: video.videoWidth, height: video.videoHeight });
    frame.getContext("2d").drawImage(video, 0, 0);
    return new File([await encodeCanvas(frame, "image/jpeg", 0.95)], "camera.jpg");
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}
