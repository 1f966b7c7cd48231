// Written by `swarm install`. Once you change it, swarm no longer updates it.
// Lets swarm start a turn with no keystrokes, through a socket that only you can open.
import { createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { joinSession } from "@github/copilot-sdk/extension";

const session = await joinSession({});
const path = fileURLToPath(new URL(`../../swarm/${process.pid}.sock`, import.meta.url));

const server = createServer({ allowHalfOpen: true }, (caller) => {
  let line = "";
  caller.setEncoding("utf8");
  caller.on("error", () => {});
  caller.on("data", (part) => (line += part));
  caller.on("end", async () => {
    try {
      // For a moment after /clear, this still serves the session that is closing.
      const front = await session.connection.sendRequest("session.getForeground", {});
      if (front.sessionId !== session.sessionId) return caller.end();
      await session.send({ prompt: JSON.parse(line) });
      caller.end("taken");
    } catch {
      caller.end();
    }
  });
});
server.on("error", () => {}); // swarm then does without

process.umask(0o077);
server.listen(path);

process.on("exit", () => server.close()); // which removes the socket
for (const signal of ["SIGTERM", "SIGHUP", "SIGINT"]) process.on(signal, () => process.exit());
process.stdin.on("end", () => process.exit());
