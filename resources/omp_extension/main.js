// Which part of the extension runs at which of Oh My Pi's events.
import { Conversation, isOnGateway } from "./conversation.js";
import { Dates } from "./date.js";
import { declareProvider, Follower } from "./follow.js";
import { bypassProxies, startService } from "./gateway.js";
import { identified, markOtherRequests, markTurns } from "./identity.js";
import { isOurs, setup, shared } from "./setup.js";
import { withoutExtras } from "./starter.js";
import { keepLocal } from "./stay_local.js";

const LOOK_EVERY_MS = 500;

// Under `omp run` in a connected folder there are two copies of this extension. The run's does the work.
if (setup.run) shared.isRun = true;
const isInCharge = () => Boolean(setup.run) === shared.isRun;

export default function (omp) {
  /** Run one part. Another version of Oh My Pi may lack what it needs, and the other parts must go on. */
  async function softly(part, ...values) {
    try {
      return await part(...values);
    } catch (error) {
      omp.logger?.warn?.("A part of NInfer Tray's extension failed", { error: String(error) });
    }
  }
  const on = (event, part) =>
    softly(() => omp.on(event, (...values) => (isInCharge() ? softly(part, ...values) : undefined)));

  let conversation;
  let follower;
  let dates;
  let timer;

  softly(bypassProxies);
  if (setup.run) declareProvider(omp);

  on("session_start", (_event, context) => {
    shared.conversations.delete(conversation);
    conversation = new Conversation(omp, context);
    follower = new Follower(conversation);
    dates = new Dates(conversation);
    shared.conversations.add(conversation);
    keepLocal(conversation);
  });
  on("session_start", () => follower.arrive({ isStart: true }));
  // Oh My Pi restores the session's model only after this event, so the next `follow` looks at it.
  on("session_switch", () => void (conversation.hasSwitched = true));

  for (const event of ["session_start", "input"]) on(event, (_event, { model }) => startService(model));
  for (const event of ["input", "before_agent_start", "turn_end"]) on(event, () => follower.follow());

  if (setup.run?.no_tools) {
    // The tools of MCP servers arrive after the start.
    const takeToolsAway = async () => {
      if (omp.getActiveTools().length) await omp.setActiveTools([]);
    };
    for (const event of ["session_start", "before_agent_start"]) on(event, takeToolsAway);
    on("tool_call", () => ({ block: true, reason: "This run has no tools." }));
  }
  if (setup.run?.bare) on("before_provider_request", ({ payload }) => withoutExtras(payload, setup.run.bare));

  // On the Responses API, Oh My Pi sends the lowest level when the user has turned thinking off.
  on("before_provider_request", ({ payload }, { model }) => {
    const isOff = isOurs(model) && payload.reasoning?.effort && omp.getThinkingLevel() === "off";
    if (isOff) return { ...payload, reasoning: { ...payload.reasoning, effort: "none" } };
  });

  on("context", ({ messages }) => dates.see(messages));
  on("before_agent_start", (_event, { model }) => {
    const message = dates.news({ isOurModel: isOurs(model) });
    return message && { message };
  });
  on("before_provider_request", ({ payload }, { model }) => (isOurs(model) ? dates.steady(payload) : undefined));

  on("session_start", () => markTurns(conversation));
  on("session_start", markOtherRequests);
  on("before_provider_request", ({ payload }, { model }) =>
    isOnGateway(model) ? identified(payload, conversation) : undefined,
  );

  on("session_start", () => {
    clearInterval(timer);
    timer = setInterval(() => softly(() => follower.follow()), LOOK_EVERY_MS).unref();
  });
  on("session_shutdown", () => {
    clearInterval(timer);
    shared.conversations.delete(conversation);
  });
}
