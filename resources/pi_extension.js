// Made by NInfer Tray. `ninfer-tray agents undo pi` removes it.
// It keeps a proxy away from the requests for the local model.
const { endpoint } = FACTS;

// INCLUDE bypass_proxy.js

export default () => bypassProxy(new URL(endpoint).hostname);
