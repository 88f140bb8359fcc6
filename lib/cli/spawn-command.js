// Spawns the command after `--exec`, and obtains its exit status.
//
// `spawn` reports exit code 0 for a child that a signal without a name has killed, such as a real-time signal. `spawnSync`
// reports no exit code, but blocks. So on systems with such signals, a supervisor process calls `spawnSync`. A shell
// cannot be the supervisor: it alters the environment, and reports a signal as an exit code.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'

/** @import { ChildProcess, IOType } from 'node:child_process' */
/** @import { Duplex, Stream } from 'node:stream' */

/** @typedef {{ program: string, args: string[], env: NodeJS.ProcessEnv }} SupervisorRequest */

/**
 * @typedef {object} ExitStatus
 * @property {number | null} code Null unless the command exited by itself.
 * @property {string | null} signal The name of the signal that killed it, if that has one.
 * @property {unknown} [spawnError] Set if it could not be spawned.
 */

/** @typedef {(request: SupervisorRequest, stdio: (IOType | Stream)[]) => { child: ChildProcess, status: Promise<ExitStatus> }} Spawner */

/** @type {(child: ChildProcess) => Promise<ExitStatus>} */
const waitForExit = (child) =>
  once(child, 'exit').then(
    ([code, signal]) => ({ code, signal }),
    (spawnError) => ({ code: null, signal: null, spawnError }),
  )

/** @type {Spawner} */
function spawnDirectly({ program, args, env }, stdio) {
  const child = spawn(program, args, { stdio, env })
  return { child, status: waitForExit(child) }
}

/** @type {Spawner} */
function spawnSupervised(request, stdio) {
  // NODE_OPTIONS and its siblings are meant for the command, which receives them through `request`.
  const env = Object.fromEntries(Object.entries(request.env).filter(([name]) => !name.startsWith('NODE_')))
  const script = join(import.meta.dirname, 'exec-supervisor.js')
  const child = spawn(process.execPath, [script], { stdio: [...stdio, 'pipe'], env })
  async function readReply() {
    const channel = /** @type {Duplex} */ (child.stdio[3])
    channel.end(JSON.stringify(request))
    return /** @type {ExitStatus} */ (JSON.parse((await channel.setEncoding('utf8').toArray()).join('')))
  }
  const status = Promise.all([readReply().catch(() => undefined), waitForExit(child)]).then(([reply, ownStatus]) => {
    // Only a reply is evidence of success.
    if (!reply) return { ...ownStatus, code: ownStatus.code || null }
    return { ...reply, spawnError: reply.spawnError && Object.assign(new Error(), reply.spawnError) }
  })
  return { child, status }
}

/** `child` is the command or its parent. It has the command's standard streams, and `status` resolves after its exit. */
export const spawnWithStatus = ['darwin', 'win32'].includes(process.platform) ? spawnDirectly : spawnSupervised
