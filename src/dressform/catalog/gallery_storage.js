"use strict";
// Where the page gets its results and keeps its decisions. A decision belongs to a result's name and digest, so it
// does not apply to a regenerated file.

class BrowserStorage {
  description = "Decisions are saved in this browser only. “dressform review” saves them in the job's directory.";

  constructor(dataUrl) {
    this.dataUrl = dataUrl;
  }

  async loadData() {
    const script = document.createElement("script");
    await new Promise((resolve, reject) => {
      script.onload = resolve;
      script.onerror = () => reject(new Error(`Cannot read ${this.dataUrl}. Run the job's command again.`));
      script.src = `${this.dataUrl}?t=${Date.now()}-${Math.random()}`;
      document.head.append(script);
    }).finally(() => script.remove());
    const data = window.galleryData;
    for (const result of data.results) {
      const isStored = (decision) => localStorage.getItem(this.getKey(result, decision)) !== null;
      result.decision = ["rejected", "approved"].find(isStored) ?? "undecided";
    }
    return data;
  }

  async saveDecision(result, decision) {
    for (const other of ["approved", "rejected"]) localStorage.removeItem(this.getKey(result, other));
    if (decision !== "undecided") localStorage.setItem(this.getKey(result, decision), "yes");
  }

  getKey({ output, digest }, decision) {
    return `dressform-${decision} ${output} ${digest}`;
  }
}

class ServerStorage {
  description = "Decisions are saved in the job's directory, for “dressform export”.";

  loadData() {
    return this.sendRequest("/v1/review");
  }

  saveDecision({ output, digest }, decision) {
    return this.sendRequest("/v1/decisions", { output, digest, decision });
  }

  // Resolves to the output name of the new result.
  redoResult({ output, digest }, person, category, length) {
    return this.sendRequest("/v1/redo", { output, digest, person, category: category || null, length: length || null });
  }

  async sendRequest(path, body) {
    const options = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(path, options).catch(() => {
      throw new Error("The server does not answer, so nothing was saved. Start “dressform review” again.");
    });
    const content = await response.json();
    if (!response.ok) throw new Error(content.message);
    return content;
  }
}
