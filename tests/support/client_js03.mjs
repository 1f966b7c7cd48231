// The official JavaScript 0.3 client: node client_js03.mjs CARD_URL TOKEN TEXT [BASE64]
// Prints the result of a blocking send.
import { randomUUID } from "node:crypto";
import { A2AClient } from "@a2a-js/sdk/client";

const [cardUrl, token, text, bytes] = process.argv.slice(2);
const fetchImpl = (url, init = {}) =>
  fetch(url, { ...init, headers: { ...init.headers, Authorization: `Bearer ${token}` } });
const client = await A2AClient.fromCardUrl(cardUrl, { fetchImpl });
const message = { kind: "message", role: "user", messageId: randomUUID(), parts: [{ kind: "text", text }] };
if (bytes) message.parts.push({ kind: "file", file: { name: "a.bin", bytes } });
console.log(JSON.stringify(await client.sendMessage({ message, configuration: { blocking: true } })));
