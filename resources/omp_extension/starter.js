// The starter model parrots whatever Oh My Pi adds about the date, the machine and the folder.

/** A request without those additions. */
export function withoutExtras(payload, systemPrompt) {
  const isReminder = (part) => part.text?.startsWith("<system-reminder>");
  const messages = payload.messages.map((message) => {
    const { role, content } = message;
    if (role === "system" && content.startsWith?.(systemPrompt)) return { role, content: systemPrompt };
    if (role !== "user") return message;
    if (Array.isArray(content)) return { ...message, content: content.filter((part) => !isReminder(part)) };
    return { ...message, content: content.replace(/^<system-reminder>.*?<\/system-reminder>\s*/s, "") };
  });
  return { ...payload, messages };
}
