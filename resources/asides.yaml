# How agents word a request that is about a conversation but no turn of it. Each phrase is looked for near the start
# of the last message. After a `summary` the conversation goes on from another prompt.
question: ["<btw>", "<omfg>"]
recap: ["<recap>"]
summary: [Write a handoff document, summarize the conversation above, CONTEXT CHECKPOINT COMPACTION]
