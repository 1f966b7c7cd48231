// swarm's plugin for OpenCode: it tells swarm's hook script what happens, and acts on the replies.
// `swarm install` writes this file. Once you change it, swarm no longer updates it.

import { spawn } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"

const installed = null
// What swarm says of this one start. A run brings its own hooks, which replace the installed ones.
const given = JSON.parse(process.env.SWARM_OPENCODE || "{}")
const commands = installed ? !given.hooks && installed : given.hooks
// Programs that are started from here must not take those options for their own.
const cleanEnv = given.env ?? {}

const TIMEOUT = 15_000
const STOP_WAIT = 200
const AUTO_ANSWER = 250 // with --auto, OpenCode answers a request itself within moments
const IS_SERVER = ["serve", "web", "acp"].includes(process.argv[2])
const EDIT_TOOLS = ["edit", "write", "apply_patch"]
const MAIL_TOOLS = ["swarm_inbox", "swarm_join", "swarm_leave"]

/** Start the script. Its `reply` is an object, which is empty if anything goes wrong. */
function startHook(kind, input, { waits = false } = {}) {
  const child = spawn("/bin/sh", ["-c", commands[kind]], {
    env: { ...process.env, ...cleanEnv },
    // A sleeping hook watches the fourth pipe, and so ends when OpenCode does.
    stdio: ["pipe", "pipe", "ignore", ...(kind === "wait" ? ["pipe"] : [])],
    timeout: waits ? undefined : TIMEOUT,
  })
  const reply = new Promise((resolve) => {
    const chunks = []
    child.stdout.on("data", (chunk) => chunks.push(chunk))
    child.on("error", () => resolve("{}"))
    child.on("close", () => resolve(Buffer.concat(chunks).toString()))
  })
  child.stdin.on("error", () => {})
  child.stdin.end(JSON.stringify(input))
  return { reply: reply.then(JSON.parse).catch(() => ({})), hangUp: () => child.stdout.destroy() }
}

/** The sessions of one OpenCode in one folder. */
class Bridge {
  /** The conversation that was last prompted. In a terminal, that is the member's. */
  current = null
  sessions = new Map()
  /** The tool calls under way, and the open requests for a permission, by their ids. */
  calls = new Map()
  requests = new Map()
  /** Texts that are on their way in, and are no prompts. */
  ownTexts = new Set()
  isListening = false
  isStopping = false
  queue = Promise.resolve()

  constructor(client, cwd) {
    this.client = client
    this.cwd = cwd
  }

  /** Do jobs one at a time, so that swarm learns of events in their order. None may throw. */
  inOrder(job) {
    this.queue = this.queue.then(job).catch((error) => this.log(error))
    return this.queue
  }

  /**
   * The same for a prompt. OpenCode looks idle while a stop hook runs, so swarm may have typed the
   * prompt. It then holds the mailbox, for which that hook waits, until the prompt's hook has run.
   */
  async soon(job) {
    if (!this.isStopping) return this.inOrder(job)
    await Promise.race([this.queue, sleep(STOP_WAIT)])
    await job().catch((error) => this.log(error))
  }

  log(error) {
    const body = { service: "swarm", level: "error", message: String(error) }
    this.client.app.log({ body }).catch(() => {})
  }

  session(id) {
    if (!this.sessions.has(id)) this.sessions.set(id, { id, held: [] })
    return this.sessions.get(id)
  }

  /** The member's conversation, for which a subagent or a conversation in the background works. */
  owner(id) {
    const { parent } = this.session(id)
    if (parent) return this.owner(parent)
    return IS_SERVER ? id : (this.current ?? id)
  }

  /** The script looks for the session at the start of its input, and for "subagent" after it. */
  input(id, fields) {
    const session = this.owner(id)
    return { session, ...(session === id ? {} : { subagent: true }), cwd: this.cwd, ...fields }
  }

  async hook(kind, id, fields) {
    return commands[kind] ? startHook(kind, this.input(id, fields)).reply : {}
  }

  /** Add a message, for the agent and the model that the user last chose. */
  async post(id, text, { noReply = false } = {}) {
    const path = { id }
    const { data } = await this.client.session.get({ path, throwOnError: true })
    const model = data.model && { providerID: data.model.providerID, modelID: data.model.id }
    const variant = data.model?.variant === "default" ? undefined : data.model?.variant
    const body = { agent: data.agent, model, variant, noReply, parts: [{ type: "text", text }] }
    if (!noReply) this.session(id).isStarting = true
    const method = noReply ? "prompt" : "promptAsync"
    await this.client.session[method]({ path, body, throwOnError: true })
  }

  /** Show the model some words, with any that have waited for it. */
  async say(id, words, options) {
    const text = [...this.session(id).held.splice(0), words].filter(Boolean).join("\n")
    if (!text) return
    this.ownTexts.add(text)
    await this.post(id, text, options)
  }

  /** A briefing waits until the model is next called, so that it costs no turn. */
  async start(id, origin) {
    const { context } = await this.hook("start", id, { origin })
    if (context) this.session(id).held = [context]
  }

  async resume(id, prompt) {
    this.current = id
    await this.start(id, "resume")
    this.listen(id)
    if (prompt) await this.post(id, prompt)
  }

  /** Leave a hook asleep. When swarm rings, start a turn, which touches no draft and no dialog. */
  async listen(id) {
    if (this.isListening || IS_SERVER || !commands.wait) return
    this.isListening = true
    const { context } = await startHook("wait", this.input(id), { waits: true }).reply
    this.isListening = false
    if (context) this.inOrder(() => this.wake(context))
  }

  /** A turn that has begun meanwhile gets the mail anyway. */
  async wake(words) {
    const { id, isBusy, isStarting } = this.session(this.current)
    if (!isBusy && !isStarting) await this.post(id, words)
  }

  async onPrompt(id, parts, prompt) {
    const session = this.session(id)
    if (session.parent === undefined) {
      const { data } = await this.client.session.get({ path: { id }, throwOnError: true })
      session.parent = data.parentID ?? null
    }
    if (session.parent) return
    const isFollowed = IS_SERVER ? session.wasPrompted : id === this.current
    const fresh = this.current && !IS_SERVER ? "clear" : "launch"
    const origin = session.isNew && !session.wasPrompted ? fresh : "resume"
    this.current = id
    Object.assign(session, { isStarting: true, wasPrompted: true })
    // Every turn of a run but the first is a resume, after which nothing has been forgotten.
    if (!isFollowed && !(given.hooks && origin === "resume")) await this.start(id, origin)
    const { context } = await this.hook("prompt", id, { prompt })
    const text = [...session.held.splice(0), context].filter(Boolean).join("\n")
    const last = parts.at(-1)
    if (!text || !last) return
    const place = { id: `${last.id}swarm`, sessionID: id, messageID: last.messageID }
    parts.push({ ...place, type: "text", text, synthetic: true })
  }

  /** The reason why the call may not go ahead, if there is one. */
  async beforeTool(id, tool, args) {
    const isEdit = EDIT_TOOLS.includes(tool)
    const mayReadMail = this.owner(id) !== id && ["bash", ...MAIL_TOOLS].includes(tool)
    if (!isEdit && !mayReadMail) return
    const { deny, context } = await this.hook(isEdit ? "edit" : "shell", id, { tool, args })
    if (context) await this.say(id, context, { noReply: true })
    return deny
  }

  async afterTool(id) {
    const { context, abort } = await this.hook("tool", id)
    // Aborting waits for the call, which waits for this.
    if (abort) this.client.session.abort({ path: { id: this.owner(id) } }).catch(() => {})
    if (this.owner(id) !== id) return
    await this.say(id, context, { noReply: true })
  }

  async onRest(id, error) {
    if (this.owner(id) !== id) return
    this.listen(id)
    if (error?.name === "MessageAbortedError") return this.hook("rest", id)
    if (error) return this.hook("fail", id, { error })
    this.isStopping = true
    const { context } = await this.hook("stop", id)
    this.isStopping = false
    if (context) await this.say(id, context)
  }

  onStatus(id, status) {
    const session = this.session(id)
    const { isBusy, error } = session
    Object.assign(session, { isBusy: status !== "idle", isStarting: false, error: null })
    if (status !== "idle" || !(isBusy || error)) return
    for (const [key, call] of this.calls) if (call.id === id) this.calls.delete(key)
    for (const [key, request] of this.requests) if (request.id === id) this.withdraw(key)
    this.inOrder(() => this.onRest(id, error))
  }

  /** The dialog stays open while the hook waits for an answer from elsewhere. */
  async onRequest({ id: key, sessionID: id, permission, patterns, tool }) {
    const request = { id }
    this.requests.set(key, request)
    await sleep(AUTO_ANSWER)
    await this.queue
    if (!this.requests.has(key)) return
    const call = this.calls.get(tool?.callID)
    const input = this.input(id, { tool: call?.tool, args: call?.args, permission, patterns })
    request.hook = startHook("approval", input, { waits: true })
    const { reply, message } = await request.hook.reply
    if (!reply || !this.requests.delete(key)) return
    // The client's own method for this cannot give a reason.
    await this.client._client.post({ url: `/permission/${key}/reply`, body: { reply, message } })
  }

  /** Tell the hook that its dialog has closed, and return whether there was a hook. */
  withdraw(key) {
    const hook = this.requests.get(key)?.hook
    this.requests.delete(key)
    hook?.hangUp()
    if (hook) this.inOrder(() => hook.reply)
    return Boolean(hook)
  }

  onEvent({ type, properties: about }) {
    const id = about?.sessionID ?? about?.info?.id
    switch (type) {
      case "session.created":
        Object.assign(this.session(id), { isNew: true, parent: about.info.parentID ?? null })
        break
      case "session.status":
        this.onStatus(id, about.status.type)
        break
      case "session.error":
        if (id) Object.assign(this.session(id), { isStarting: false, error: about.error })
        break
      case "session.compacted":
        if (this.owner(id) === id) this.inOrder(() => this.start(id, "compaction"))
        break
      case "question.asked":
        this.inOrder(() => this.hook("dialog", id))
        break
      case "permission.asked":
        if (commands.approval) this.onRequest(about).catch((error) => this.log(error))
        break
      case "permission.replied":
        if (this.withdraw(about.requestID) && about.reply !== "reject") {
          this.inOrder(() => this.afterTool(id)) // which shows that it is at work again
        }
    }
  }
}

export const SwarmHooks = async ({ client, directory }) => {
  if (!commands) return {}
  const bridge = new Bridge(client, directory)
  const { resume, prompt } = given
  delete given.resume // OpenCode starts its plugins again when its settings change
  if (resume) bridge.inOrder(() => bridge.resume(resume, prompt))
  return {
    event: async ({ event }) => bridge.onEvent(event),
    "shell.env": async ({ sessionID }, { env }) => {
      Object.assign(env, cleanEnv)
      env.SWARM_OPENCODE_SESSION = sessionID ? bridge.owner(sessionID) : ""
    },
    "chat.message": async ({ sessionID }, { parts }) => {
      const texts = parts.filter((part) => part.type === "text" && !part.synthetic)
      const text = texts.map((part) => part.text).join("\n")
      if (bridge.ownTexts.delete(text)) return
      await bridge.soon(() => bridge.onPrompt(sessionID, parts, text))
    },
    "tool.execute.before": async ({ sessionID: id, callID, tool }, { args }) => {
      bridge.calls.set(callID, { id, tool, args })
      const refusal = await bridge.inOrder(() => bridge.beforeTool(id, tool, args))
      if (refusal) throw new Error(refusal)
    },
    "tool.execute.after": async ({ sessionID, callID }) => {
      bridge.calls.delete(callID)
      await bridge.inOrder(() => bridge.afterTool(sessionID))
    },
  }
}
