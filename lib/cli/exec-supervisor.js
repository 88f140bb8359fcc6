// The parent process of an `--exec` command. See spawn-command.js.
//
// It reads a `SupervisorRequest` from descriptor 3, runs that command, and replies with its `ExitStatus`.

const { spawnSync } = process.getBuiltinModule('node:child_process')
const { readFileSync, writeFileSync } = process.getBuiltinModule('node:fs')

const CHANNEL_FD = 3

// A signal to the process group must not orphan the command, because chunkcrypt finds it through this process.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGALRM', 'SIGUSR1', 'SIGUSR2'])
  process.on(signal, () => {})

/** @returns {import('./spawn-command.js').ExitStatus} */
function runCommand() {
  try {
    /** @type {import('./spawn-command.js').SupervisorRequest} */
    const { program, args, env } = JSON.parse(readFileSync(CHANNEL_FD, 'utf8'))
    const { status, signal, error } = spawnSync(program, args, { stdio: 'inherit', env })
    if (error) throw error
    return { code: status, signal }
  } catch (error) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (error)
    return { code: null, signal: null, spawnError: { code, message } }
  }
}

try {
  writeFileSync(CHANNEL_FD, JSON.stringify(runCommand()))
} finally {
  // A normal exit would restore the terminal settings from this process's start, over those of any other program.
  process.kill(process.pid, 'SIGKILL')
}
