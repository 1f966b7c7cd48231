// swarm's allow rules for OpenCode, and the limits of a read-only member.
// `swarm install` writes this file. Once you change it, swarm no longer updates it.

const installed = null
// What swarm says of this one start. Its own rules replace the installed ones.
const given = JSON.parse(process.env.SWARM_OPENCODE || "{}")
const allowed = installed ? !given.allowed && installed : given.allowed

const READING_TOOLS =
  "read glob grep list lsp skill task todowrite question webfetch websearch invalid"
const READING_COMMANDS = "cat head tail wc ls grep pwd echo"
const READING_GIT = "status diff log show blame ls-files rev-parse"

// The pieces of a command line whose meaning is beyond doubt. Nothing in them is expanded.
const QUOTED = String.raw`'[^']*'|"[^"$\`\\]*"`
const WORD = String.raw`(?:[\w@%+=:,./-]|${QUOTED})+`
const HARMLESS_REDIRECTION = String.raw`(?:2>&1|[12]?> ?/dev/null)(?![^\s;&|])`
const SEPARATOR = String.raw`&&|\|\||[|;\n]`
const PIECE = new RegExp(`[ \t]*(?:${HARMLESS_REDIRECTION}|(${WORD})|(${SEPARATOR}))`, "y")
// A here-document that ends the line, and whose body is taken as it stands.
const HERE_DOCUMENT = /^([^\n]*?)<<'(\w+)'\n(?:(?!\2\n)[^\n]*\n)*\2$/

const unquoted = (word) => word.replace(new RegExp(QUOTED, "g"), (each) => each.slice(1, -1))

/** The words of each command in a line, or null if the line does anything but run those. */
function plainCommands(text) {
  const line = text.trim().replace(HERE_DOCUMENT, "$1").trimEnd()
  const commands = [[]]
  PIECE.lastIndex = 0
  while (PIECE.lastIndex < line.length) {
    const [piece, word, separator] = PIECE.exec(line) ?? []
    if (!piece) return null
    if (separator) commands.push([])
    if (word) commands.at(-1).push(unquoted(word))
  }
  return commands.filter((words) => words.length)
}

const among = (names, name) => names.split(" ").includes(name)

function onlyReads([program, action, ...rest]) {
  if (program === "swarm") return allowed.includes(action)
  if (program !== "git") return among(READING_COMMANDS, program)
  return among(READING_GIT, action) && !rest.some((word) => word.startsWith("--ou")) // --output
}

function refuseChanges(tool, args) {
  const commands = tool === "bash" && plainCommands(args.command)
  if (commands ? commands.every(onlyReads) : among(READING_TOOLS, tool)) return
  throw new Error(
    `You are read-only. You may run swarm, ${READING_COMMANDS} and git ${READING_GIT}, ` +
      "with no redirection, variable, substitution or unquoted wildcard.",
  )
}

/** OpenCode's patterns overlook redirections, with which an allowed command could use any file. */
function refuseRedirection(command) {
  const callsSwarm = new RegExp(String.raw`(^|[\s;&|(\`])swarm\s+(${allowed.join("|")})\b`)
  const rest = command.trim().replace(new RegExp(HARMLESS_REDIRECTION, "g"), "")
  if (callsSwarm.test(command) && />|(?<!<)<(?!<)/.test(rest) && !plainCommands(command)) {
    throw new Error("Run swarm by itself, with no redirection, and with any < or > in single quotes.")
  }
}

/**
 * Where every command needs asking for, add swarm's rules, and return whether that was so.
 * The last rule that fits decides, so they go before the user's more particular ones.
 */
function addRules(permission) {
  const own = typeof permission.bash === "string" ? { "*": permission.bash } : (permission.bash ?? {})
  const names = Object.keys(permission)
  const isOverruled = names.indexOf("*") > names.indexOf("bash")
  const usual = isOverruled ? permission["*"] : (own["*"] ?? permission["*"])
  if (usual !== "ask" || (isOverruled && permission.bash)) return false
  const rules = Object.entries(own)
  const swarms = allowed.map((action) => [`swarm ${action} *`, "allow"])
  rules.splice(Object.keys(own).indexOf("*") + 1, 0, ...swarms.filter(([each]) => !(each in own)))
  permission.bash = Object.fromEntries(rules)
  return true
}

/** Where every tool needs asking for, allow swarm's, unless the user has a rule about them. */
function allowTools(permission) {
  const hasOwnRule = Object.keys(permission).some((name) => name.startsWith("swarm"))
  if (permission["*"] !== "ask" || hasOwnRule) return
  for (const tool of given.tools ?? []) permission[tool] = "allow"
}

export const SwarmPermissions = async () => {
  if (!allowed) return {}
  let hasAddedRules = false
  return {
    config: async ({ permission = {} }) => {
      // A read-only member is started with no shell, so that it has none unless this plugin runs.
      if (given.readOnly) delete permission["bash*"]
      hasAddedRules = addRules(permission)
      allowTools(permission)
    },
    "shell.env": async (_, { env }) => void Object.assign(env, given.env),
    "tool.execute.before": async ({ tool }, { args }) => {
      if (given.readOnly) refuseChanges(tool, args)
      else if (hasAddedRules && tool === "bash") refuseRedirection(args.command)
    },
  }
}
