// The one job that the page is doing: its status, its progress, its problems, and cancelling it.
import { byId } from "./elements.js";

let controller;
let repeat;

export function report(status, progress) {
  byId("status").textContent = status;
  if (progress === undefined) {
    byId("progress").removeAttribute("value");
  } else {
    byId("progress").value = progress;
  }
}

/** With no problem, it takes the last one away. */
export function complain(problem = "") {
  byId("problem").textContent = problem;
}

/** `state` is "busy", "stopped" or "done". */
function showState(state) {
  const hadFocus = [byId("cancel"), byId("again")].includes(document.activeElement);
  byId("progress").hidden = byId("cancel").hidden = state !== "busy";
  byId("again").hidden = state !== "stopped";
  if (hadFocus) {
    byId(state === "busy" ? "cancel" : "again").focus();
  }
}

/** Ends the job in progress, and calls `job` with a signal. It reports how it has ended. */
export async function start(job) {
  controller?.abort();
  controller = new AbortController();
  const { signal } = controller;
  repeat = () => start(job);
  showState("busy");
  try {
    await job(signal);
    signal.throwIfAborted();
    showState("done");
  } catch (error) {
    if (!signal.aborted) {
      complain(error.message);
      report("That did not work.");
      showState("stopped");
    }
  }
}

byId("cancel").addEventListener("click", () => {
  controller.abort();
  report("Cancelled.");
  showState("stopped");
});
byId("again").addEventListener("click", () => {
  complain();
  repeat();
});
byId("dismiss").addEventListener("click", () => complain());
