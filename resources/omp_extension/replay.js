// Has a resumed conversation sent just as the model wrote it, on the Responses API.
//
// In its first request after a resume, Oh My Pi leaves out the thinking of earlier replies, in case a provider
// has tied that to a connection. In the next it puts the thinking back. The engine would read the whole
// conversation again both times.
import { PROVIDER, wrap } from "./setup.js";

const REPLAYS = "nativeHistoryReplayWarmed";

export function replayThinking(conversation) {
  const states = conversation.session?.agent?.providerSessionState;
  wrap(states, "set", (set, key, state) => {
    if (key.endsWith?.(`:${PROVIDER}`) && state?.[REPLAYS] === false) {
      Object.defineProperty(state, REPLAYS, { get: () => true, set: () => {} });
    }
    return set(key, state);
  });
}
