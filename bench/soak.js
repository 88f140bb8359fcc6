/**
 * Puts a server in a child process under load, and verifies every byte and the server's resource usage.
 *
 *     node bench/soak.js [--minutes 10] [--connections 200] [CASE...]
 *
 * A CASE is a name or a prefix of names, such as `mixed`, `postgres` or `s3-slow-link`. With none, all are run. The
 * flags are for `mixed`. Each case prints a line of JSON, and the exit code is 1 if any of them failed.
 */

import { parseArgs } from 'node:util'
import { LOAD_CASES } from './soak/loads.js'
import { runMixedLoad } from './soak/mixed.js'

const { values, positionals } = parseArgs({
  options: { minutes: { type: 'string' }, connections: { type: 'string' } },
  allowPositionals: true,
})
const [minutes, connections] = [Number(values.minutes ?? 10), Number(values.connections ?? 200)]
if (!(minutes > 0 && connections >= 1)) throw new RangeError('--minutes and --connections must be positive numbers')

/** @type {Record<string, () => Promise<{ ok: boolean }>>} */
const CASES = { mixed: () => runMixedLoad({ minutes, connections }), ...LOAD_CASES }
const names = Object.keys(CASES)
const unknown = positionals.find((prefix) => !names.some((name) => name.startsWith(prefix)))
if (unknown) throw new RangeError(`There is no case "${unknown}". Use ${names.join(', ')}.`)

process.on('SIGINT', () => process.exit(130))
let failed = false
for (const name of names.filter(
  (name) => positionals.length === 0 || positionals.some((prefix) => name.startsWith(prefix)),
)) {
  const result = await CASES[name]()
  console.log(JSON.stringify({ case: name, ...result }))
  failed ||= !result.ok
}
process.exit(failed ? 1 : 0)
