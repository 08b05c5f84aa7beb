// Which part of the extension runs at which of Oh My Pi's events.
import { Conversation, isOnGateway } from "./conversation.js";
import { Dates } from "./date.js";
import { declareProvider, Follower } from "./follow.js";
import { bypassProxies, startService } from "./gateway.js";
import { HeadStart, isOpening } from "./head_start.js";
import { identified, markOtherRequests, markTurns } from "./identity.js";
import { Progress } from "./progress.js";
import { replayThinking } from "./replay.js";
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

  const parts = {};
  softly(bypassProxies);
  if (setup.run) declareProvider(omp);

  on("session_start", (_event, context) => {
    shared.conversations.delete(parts.conversation);
    parts.conversation = new Conversation(omp, context);
    parts.follower = new Follower(parts.conversation);
    parts.dates = new Dates(parts.conversation);
    parts.headStart = new HeadStart(parts.conversation);
    parts.progress?.close();
    parts.progress = new Progress(parts.conversation);
    shared.conversations.add(parts.conversation);
    keepLocal(parts.conversation);
  });
  followTheEngine(on, parts);
  if (setup.run?.no_tools) takeToolsAway(on, omp);
  if (setup.run?.bare) on("before_provider_request", ({ payload }) => withoutExtras(payload, setup.run.bare));
  keepThinkingOff(on, omp);
  helpTheCache(on, parts);
  showProgress(on, parts);

  // Nothing tells an extension that a file has changed, or that the user is typing.
  on("session_start", () => {
    clearInterval(parts.timer);
    parts.timer = setInterval(async () => {
      await softly(() => parts.follower.follow());
      await softly(() => parts.headStart.look());
      await softly(() => parts.progress.look());
    }, LOOK_EVERY_MS).unref();
  });
  on("session_shutdown", () => {
    clearInterval(parts.timer);
    shared.conversations.delete(parts.conversation);
  });
}

function followTheEngine(on, parts) {
  on("session_start", () => parts.follower.arrive({ isStart: true }));
  // Oh My Pi restores the session's model only after this event, so the next `follow` looks at it.
  on("session_switch", () => {
    parts.conversation.hasSwitched = true;
  });
  for (const event of ["session_start", "input"]) on(event, (_event, { model }) => startService(model));
  for (const event of ["input", "before_agent_start"]) on(event, () => parts.follower.follow());
  // Between the steps of one answer, no event is awaited before Oh My Pi settles on the model.
  on("session_start", () => {
    parts.conversation.session?.agent?.addBeforeModelCallHook?.(() => parts.follower.follow().catch(() => {}));
  });
}

/** The tools of MCP servers arrive after the start, so once is not enough. */
function takeToolsAway(on, omp) {
  for (const event of ["session_start", "before_agent_start"]) {
    on(event, async () => {
      if (omp.getActiveTools().length) await omp.setActiveTools([]);
    });
  }
  on("tool_call", () => ({ block: true, reason: "This run has no tools." }));
}

/** On the Responses API, Oh My Pi sends the lowest level when the user has turned thinking off. */
function keepThinkingOff(on, omp) {
  on("before_provider_request", ({ payload }, { model }) => {
    const isOff = isOurs(model) && payload.reasoning?.effort && omp.getThinkingLevel() === "off";
    if (isOff) return { ...payload, reasoning: { ...payload.reasoning, effort: "none" } };
  });
}

/** Each handler of a request gets what the one before it returned. */
function helpTheCache(on, parts) {
  on("before_agent_start", (_event, { model }) => {
    const message = parts.dates.news({ isOurModel: isOurs(model) });
    return message && { message };
  });
  on("before_provider_request", ({ payload }, { model }) => {
    if (isOurs(model)) return parts.dates.steady(payload, { remember: !isOpening(payload) });
  });

  on("session_start", () => replayThinking(parts.conversation));

  on("session_start", () => markTurns(parts.conversation));
  on("session_start", markOtherRequests);
  on("before_provider_request", ({ payload }, { model }) => {
    if (isOnGateway(model)) return identified(payload, parts.conversation);
  });

  on("before_agent_start", () => parts.headStart.turnBegins());
  on("before_provider_request", ({ payload }) => {
    if (isOpening(payload)) return parts.headStart.sendOpening(payload);
  });
}

function showProgress(on, parts) {
  on("turn_start", () => parts.progress.requestBegins());
  for (const event of ["message_update", "agent_end"]) on(event, () => parts.progress.waitEnds());
  on("session_shutdown", () => parts.progress.close());
}
