// The bar at the foot of the page: the last message, and whatever is being worked on.

import { $ } from "./dom.js";
import { isActive } from "./session.js";

export function say(text, isError = false) {
  const message = $("message");
  const beginsWithAFile = /^[^:]*\.\w+:/.test(text);
  message.textContent = beginsWithAFile ? text : text.charAt(0).toUpperCase() + text.slice(1);
  message.classList.toggle("error", isError);
}

export const complain = (error) => say(error.message, true);

/** `downloads` are the names of the formats that are being made. */
export function showWork(job, downloads) {
  const tasks = downloads.map((format) => `Making the ${format} file`);
  if (isActive(job))
    tasks.unshift(job.state === "waiting" ? `${job.label}: waiting for the model` : job.label);
  $("work").hidden = !tasks.length;
  $("work-label").textContent = tasks.join(" · ");
  if (isActive(job)) $("progress").value = job.progress;
  else $("progress").removeAttribute("value");
}
