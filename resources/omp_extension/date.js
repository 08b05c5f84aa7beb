// Keeps a conversation's start the same from one day to the next, and still tells the model the date.
//
// Oh My Pi writes today's date into the first message of each request. A conversation that is resumed on another
// day therefore differs from its first line on, and the engine reads all of it again. So the session remembers
// the date that its first message was sent with, and that message keeps it. A new date is told in a message of
// its own, which is saved with the session. A summary makes a new first message, which takes that day's date.

const FIRST_DATE = "ninfer-tray-first-date";
const NEW_DATE = "ninfer-tray-new-date";
// The entries of a session after which it has another first message: a summary, and /clear.
const NEW_STARTS = ["compaction", "reset_boundary"];
const NOT_PROMPTS = ["assistant", "tool"];
const NEWS = "<system-reminder>\nThe date has changed.";
const REMINDER = /^<system-reminder>\nToday: (?<date>\d{4}-\d\d-\d\d)(?<rest>; .*?<\/system-reminder>)\n*/s;

const twoDigits = (number) => String(number).padStart(2, "0");

function today() {
  const now = new Date();
  return `${now.getFullYear()}-${twoDigits(now.getMonth() + 1)}-${twoDigits(now.getDate())}`;
}

const leadingText = ({ content }) => (typeof content === "string" ? content : content?.[0]?.text);

/** The message with other leading text, or undefined if nothing is left of it. */
function withLeadingText(message, text) {
  if (typeof message.content === "string") return text ? { ...message, content: text } : undefined;
  const [first, ...others] = message.content;
  const content = text ? [{ ...first, text }, ...others] : others;
  return content.length ? { ...message, content } : undefined;
}

/** Oh My Pi puts our message after the user's, where a model would take it for the thing to answer. */
function withNewsFirst(messages) {
  const ordered = [];
  for (const message of messages) {
    const isNews = !NOT_PROMPTS.includes(message.role) && leadingText(message)?.startsWith(NEWS);
    if (isNews && ordered.at(-1)?.role === "user") ordered.splice(-1, 0, { ...message, role: "user" });
    else ordered.push(message);
  }
  return ordered;
}

export class Dates {
  #conversation;
  /** What the latest reminder said beside the date: the working folder. */
  #rest;

  constructor(conversation) {
    this.#conversation = conversation;
  }

  /** The request with its first date, and without later reminders that only changed the date. */
  steady(payload, { remember }) {
    const key = ["messages", "input"].find((name) => Array.isArray(payload[name]));
    if (!key) return payload;
    // A chained request holds only what is new, so its first reminder is not the conversation's first.
    let isFirst = !payload.previous_response_id;
    const messages = payload[key].flatMap((message) => {
      const text = NOT_PROMPTS.includes(message.role) ? undefined : leadingText(message);
      const reminder = text?.match(REMINDER);
      if (!reminder) return [message];
      const { date, rest } = reminder.groups;
      const isOnlyNewDate = !isFirst && rest === this.#rest;
      const steadyDate = isFirst ? this.#firstDateOr(date, remember) : date;
      isFirst = false;
      this.#rest = rest;
      const steadyText = isOnlyNewDate ? text.slice(reminder[0].length) : text.replace(date, steadyDate);
      return withLeadingText(message, steadyText) ?? [];
    });
    return { ...payload, [key]: withNewsFirst(messages) };
  }

  /** The message that tells today's date, if the model would otherwise take it for another. */
  news({ isOurModel }) {
    const { messages } = this.#conversation.context.sessionManager.buildSessionContext();
    const told = messages.findLast((message) => message.customType === NEW_DATE)?.details?.date;
    // Another provider's model gets Oh My Pi's own first message, which has today's date.
    const known = told ?? (isOurModel ? this.#firstDate() : undefined);
    const date = today();
    if (!known || known === date) return undefined;
    const content = `${NEWS} Today: ${date}. Do not repeat this information in your reply.\n</system-reminder>`;
    return { customType: NEW_DATE, content, display: false, details: { date } };
  }

  /** The date that the present first message was sent with, if it has been sent. */
  #firstDate() {
    const { entries } = this.#conversation;
    const start = entries.findLastIndex((entry) => NEW_STARTS.includes(entry.type));
    return entries.slice(start + 1).find((entry) => entry.customType === FIRST_DATE)?.data.date;
  }

  #firstDateOr(date, remember) {
    const known = this.#firstDate();
    if (!known && remember) this.#conversation.omp.appendEntry(FIRST_DATE, { date });
    return known ?? date;
  }
}
