// Tells the gateway whose request this is, so that it need not guess which conversation to keep warm.
import { gatewayUrl } from "./served.js";
import { wrap } from "./setup.js";

/** The gateway takes this field out of a request before the engine sees it. */
export const IDENTITY = "ninfer_tray";

const withIdentity = (payload, fields) => ({ ...payload, [IDENTITY]: { ...payload[IDENTITY], ...fields } });
const turnKind = (conversation) => (conversation.isSubAgent ? "sub_agent" : "main");

/** The request with its session and folder. It is a side request, unless `markTurns` says otherwise. */
export function identified(payload, conversation) {
  const mayBeTurn = !conversation.marksTurns && !conversation.context.isIdle();
  return withIdentity(payload, {
    session: conversation.id,
    kind: mayBeTurn ? turnKind(conversation) : "side",
    project: conversation.folder,
  });
}

/** Mark the requests of the conversation's own loop. Summaries, recaps and predictions are sent another way. */
export function markTurns(conversation) {
  conversation.marksTurns = wrap(conversation.session?.agent, "streamFn", (stream, model, context, options) => {
    const onPayload = async (original, ...rest) => {
      const payload = (await options?.onPayload?.(original, ...rest)) ?? original;
      return payload?.[IDENTITY] ? withIdentity(payload, { kind: turnKind(conversation) }) : payload;
    };
    return stream(model, context, { ...options, onPayload });
  });
}

/** Mark titles and the like, which pass no hook on their way to the gateway. */
export function markOtherRequests() {
  wrap(globalThis, "fetch", (send, address, options) => {
    const isForGateway = typeof options?.body === "string" && String(address).startsWith(`${gatewayUrl()}/`);
    if (!isForGateway || options.body.includes(`"${IDENTITY}":{`)) return send(address, options);
    const headers = new Headers(options.headers);
    headers.set("x-ninfer-tray-kind", "side");
    headers.set("x-ninfer-tray-project", encodeURIComponent(process.cwd()));
    return send(address, { ...options, headers });
  });
}
