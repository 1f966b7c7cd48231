// A2A 0.3 echo peer on 127.0.0.1 (JSON-RPC only).
//   node echo_js03.mjs PORT LOGFILE
// Every received text is appended to LOGFILE as one JSON line.
// The first word picks the reply: "task" a completed Task, "slow N" the same after
// N seconds, "ask" input-required, "fail" a failed Task; anything else a direct Message.
// Files are sent back.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";

const [port, log] = process.argv.slice(2);
const card = {
  name: "echo-js03", description: "Repeats what it is told.", version: "1",
  protocolVersion: "0.3.0", url: `http://127.0.0.1:${port}/`, preferredTransport: "JSONRPC",
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"], defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "echo", description: "Repeats text.", tags: ["test"] }],
};
const echo = {
  async execute({ userMessage, taskId, contextId, task }, bus) {
    const text = userMessage.parts.filter((p) => p.kind === "text").map((p) => p.text).join("\n");
    appendFileSync(log, JSON.stringify({ text, messageId: userMessage.messageId, contextId }) + "\n");
    const [mode, seconds] = text.split(" ");
    const parts = [{ kind: "text", text: `echo: ${text}` }, ...userMessage.parts.filter((p) => p.kind === "file")];
    const message = { kind: "message", role: "agent", messageId: randomUUID(), contextId, parts };
    const end = (status) => bus.publish({ kind: "status-update", taskId, contextId, status, final: true });
    if (!task && !["task", "slow", "ask", "fail"].includes(mode)) {
      bus.publish(message);
    } else {
      if (!task) bus.publish({ kind: "task", id: taskId, contextId, status: { state: "working" }, history: [userMessage] });
      if (mode === "slow") await sleep(1000 * (Number(seconds) || 2));
      if (mode === "ask") end({ state: "input-required", message });
      else if (mode === "fail") end({ state: "failed", message });
      else {
        bus.publish({ kind: "artifact-update", taskId, contextId, artifact: { artifactId: randomUUID(), parts } });
        end({ state: "completed" });
      }
    }
    bus.finished();
  },
  async cancelTask() {},
};
const handler = new DefaultRequestHandler(card, new InMemoryTaskStore(), echo);
express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: handler }))
  .use("/", jsonRpcHandler({ requestHandler: handler, userBuilder: UserBuilder.noAuthentication }))
  .listen(Number(port), "127.0.0.1");
