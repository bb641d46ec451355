// A worker that keeps time. The page's own timers slow to one a second when it is behind a DAW.

setInterval(() => postMessage(null), 5);
