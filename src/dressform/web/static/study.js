// Show a participant one question after another.

import { fetchBlob, fetchJson } from "./api.js";
import { $, createElement, setImageBlob, setText } from "./dom.js";

// A press this soon after new images appear was aimed at the previous ones.
const MIN_VIEWING_MILLISECONDS = 500;
const buttons = [...document.querySelectorAll("#answers button")];

// An "&" that starts no other parameter belongs to the name, as in ?group=R&D.
const query = new URLSearchParams(location.search.replace(/&(?=[^&=]+(&|$))/g, "%26"));
const group = query.get("group")?.trim() || "public";
const storageKey = `dressform-participant ${group}`;

/** Unlike `disabled`, this keeps the keyboard focus on the button. */
function setButtonsEnabled(isEnabled) {
  for (const button of buttons) button.ariaDisabled = !isEnabled;
}

/** Enable the answer buttons, and return the index of the one that is pressed. */
async function waitForAnswer() {
  setButtonsEnabled(true);
  const answerIndex = await new Promise((resolve) => buttons.forEach((button, index) => {
    button.onclick = (event) => event.detail < 2 && resolve(index); // not the second click of a double click
    button.onkeydown = (event) => !event.repeat; // false cancels the click of a key that is held down
  }));
  setButtonsEnabled(false);
  return answerIndex;
}

/** Return the result of `task`. After a transient failure, show it with a button that runs `task` again. */
async function retryOnRequest(task) {
  while (true) {
    try {
      return await task();
    } catch (error) {
      if (!error.isTransient) throw error;
      setText($(".error"), `${error.message} Your answers so far are saved.`);
      $("#retry").hidden = false;
      await new Promise((resolve) => ($("#retry").onclick = resolve));
      $("#retry").hidden = true;
      setText($(".error"), "");
    }
  }
}

async function createFigure([filename, caption]) {
  const image = createElement("img", { alt: "" });
  setImageBlob(image, await fetchBlob(`pictures/${filename}`));
  await image.decode();
  const figure = createElement("figure");
  figure.append(image, createElement("figcaption", { textContent: caption }));
  return figure;
}

/** Replace the screen once all its images are decoded. `given` and `choices` hold [filename, caption] pairs. */
async function showScreen({ title, progress = "", given = [], choices = [], labels = [] }) {
  const figures = await retryOnRequest(() => Promise.all([...given, ...choices].map(createFigure)));
  for (const image of document.querySelectorAll("#study img")) setImageBlob(image, null);
  setText($("h2"), title);
  setText($("#progress"), progress);
  $("#given").replaceChildren(...figures.slice(0, given.length));
  $("#choices").replaceChildren(...figures.slice(given.length));
  buttons.forEach((button, index) => Object.assign(button, { textContent: labels[index], hidden: !labels[index] }));
  await new Promise((resolve) => setTimeout(resolve, MIN_VIEWING_MILLISECONDS));
}

/** Return the next question, with its `participantId`, or null at the end. */
async function fetchQuestion() {
  const participantId = localStorage.getItem(storageKey) ?? (await fetchJson("participants", { method: "POST", json: { group } }));
  localStorage.setItem(storageKey, participantId);
  try {
    const question = await fetchJson(`participants/${participantId}/question`);
    return question && { ...question, participantId };
  } catch (error) {
    if (error.code !== "unknown_id") throw error;
    localStorage.removeItem(storageKey); // the id is from another study at the same address
    return fetchQuestion();
  }
}

/** Wait for a vote that the server acknowledges. The question stays on screen until then. */
async function collectVote({ participantId, number }) {
  while (true) {
    const json = { first: (await waitForAnswer()) === 0 };
    setText($(".error"), "");
    try {
      return await fetchBlob(`participants/${participantId}/votes/${number}`, { method: "POST", json });
    } catch (error) {
      setText($(".error"), `Your answer was not saved. ${error.message} Please answer again.`);
    }
  }
}

async function askQuestion(question) {
  const { priming, given, choices, answered_count: answeredCount, total_count: totalCount } = question;
  for (const [index, [real, synthetic]] of priming.entries()) {
    await showScreen({
      title: "First, an example of each",
      progress: `Example ${index + 1} of ${priming.length}`,
      choices: [[real, "Real"], [synthetic, "Synthesised"]],
      labels: ["Next"],
    });
    await waitForAnswer();
  }
  const isPairwise = choices.length === 2;
  const labels = isPairwise ? ["Left", "Right"] : ["Real", "Synthesised"];
  await showScreen({
    title: isPairwise ? "Which looks more real, and keeps more of the product’s detail?" : "Is this photo real or synthesised?",
    progress: `Question ${answeredCount + 1} of ${totalCount}`,
    given: given.map((filename, index) => [filename, ["Product", "Person"][index]]),
    choices: choices.map((filename, index) => [filename, isPairwise ? labels[index] : ""]),
    labels,
  });
  await collectVote(question);
}

try {
  for (let question; (question = await retryOnRequest(fetchQuestion)); ) await askQuestion(question);
  await showScreen({ title: "That is all. Thank you." });
} catch (error) {
  setText($(".error"), error.message);
}
