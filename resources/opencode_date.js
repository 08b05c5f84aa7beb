// OpenCode writes today's date into the system prompt, so on another day the engine would read everything again.
// The date is moved to the first message of each day. It comes from when that message was written, so it never
// changes and nothing has to be saved.
const DATE_LINE = /^ {2}Today's date: .*\n/m;

function steadyDateHooks() {
  /** The sessions whose messages have the date. Only those may lose it from their system prompt. */
  const dated = new Set();
  return {
    "experimental.chat.messages.transform": async (_input, { messages }) => {
      const last = messages.findLast(({ info }) => info.role === "user")?.info;
      if (last?.model?.providerID !== "ninfer" || !last.time?.created) return;
      messages.splice(0, messages.length, ...withDates(messages));
      dated.add(last.sessionID);
    },
    "experimental.chat.system.transform": async ({ sessionID, model }, { system }) => {
      if (model?.providerID !== "ninfer" || !dated.has(sessionID)) return;
      system.splice(0, system.length, ...system.map((text) => text.replace(DATE_LINE, "")));
    },
  };
}

function withDates(messages) {
  let told;
  return messages.map((message) => {
    const { id, role, sessionID, time } = message.info;
    const date = new Date(time.created).toDateString();
    if (role !== "user" || date === told) return message;
    told = date;
    const text = `<system-reminder>Today's date: ${date}</system-reminder>`;
    const part = { id: `${id}-date`, sessionID, messageID: id, type: "text", text, synthetic: true };
    return { ...message, parts: [part, ...message.parts.filter((each) => each.id !== part.id)] };
  });
}
