// The token lasts as long as the tabs that use it. A new tab asks the others for it, so it is never written to disk.

const ANSWER_MS = 300;
const tabs = new BroadcastChannel("token");

export const token = Object.assign(new EventTarget(), {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  clear: () => sessionStorage.removeItem("token"),
  ask: () => tabs.postMessage({ isWanted: true }) ?? new Promise((resolve) => setTimeout(resolve, ANSWER_MS)),
  endEverywhere: () => tabs.postMessage({ hasEnded: true }),
});

let isAwaited = !token.get(); // only the answer to this tab's own question signs it in
tabs.onmessage = ({ data }) => {
  if (data.isWanted && token.get()) tabs.postMessage({ token: token.get() });
  if (data.hasEnded) token.dispatchEvent(new Event("ended"));
  if (data.token && isAwaited && !token.get()) {
    isAwaited = false;
    token.set(data.token);
    token.dispatchEvent(new Event("given"));
  }
};
