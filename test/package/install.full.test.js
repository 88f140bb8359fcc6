import fs from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { findOrInstall } from '../support/conda.js'
import { ENTRIES } from '../support/entries.js'
import { installPackages, runOrThrow, packTarball } from '../support/packed.js'
import { ROOT } from '../support/suite.js'

const python = findOrInstall('python3', 'python')
const tarball = await packTarball(t)

/** chunkcrypt/tus extends a class of its peer, so it alone cannot load without one. */
const WITHOUT_PEERS = ENTRIES.map(({ specifier }) => specifier).filter((entry) => entry !== 'chunkcrypt/tus')

const createProgram = (load) => `
  async function main() {
    for (const entry of ${JSON.stringify(WITHOUT_PEERS)}) await ${load}(entry)
    const { createPool, decrypt, encrypt, password } = await ${load}('chunkcrypt')
    const [pool, key, data] = [createPool({ threads: 2 }), password('x', { memory: 8 }), Buffer.alloc(8 << 20, 1)]
    await pool.ready()
    const decrypted = await decrypt(await encrypt(data, { key, pool, cipher: 'secretbox' }), { key })
    console.log(decrypted.equals(data), pool.completed > 0)
  }
  main()`

/** Prints the capacity of the pipe that it has read to its end. Only a native call can have widened it. */
const PIPE_SIZE = 'import fcntl, sys; sys.stdin.buffer.read(); print(fcntl.fcntl(0, 1032))'

for (const [origin, spec] of Object.entries({ tarball, 'git URL': `git+${pathToFileURL(ROOT)}` })) {
  for (const optional of [true, false]) {
    t.test(`from a ${origin}, ${optional ? 'with' : 'without'} optional dependencies`, async (t) => {
      const app = createTempDirectory(t)
      const path = (name) => join(app, name)
      await installPackages(app, spec, '--ignore-scripts', ...(optional ? [] : ['--omit=optional']))
      const isInstalled = (name) => fs.existsSync(path(`node_modules/${name}`))
      t.same(
        ['sodium-native', 'koffi', 'mongodb', 'pg', '@aws-sdk'].filter(isInstalled),
        optional ? ['sodium-native', 'koffi'] : [],
      )

      fs.writeFileSync(path('a'), createSeededBytes(MiB))
      for (const line of ['keygen -o key', 'encrypt a -k key --cipher secretbox', 'decrypt a.ccr -k key -o b']) {
        await runOrThrow(app, 'npx', '--no', '--', 'chunkcrypt', ...line.split(' '))
      }
      assertSameBytes(t, fs.readFileSync(path('b')), createSeededBytes(MiB))
      t.ok(isInstalled('chunkcrypt/examples/decrypt.py'))

      const runShell = (line) =>
        runOrThrow(app, 'bash', '-o', 'pipefail', '-c', `PATH=node_modules/.bin:$PATH; ${line}`)
      t.match(await runShell('chunkcrypt --version 2>&1'), optional ? 'native calls: on' : 'native calls: off')
      const sealing = 'head -c 64M /dev/zero | chunkcrypt encrypt -k key'
      t.equal(await runShell(`${sealing} | ${python} -c '${PIPE_SIZE}'`), String(optional ? MiB : 65536))
      t.equal(await runShell(`${sealing} | chunkcrypt decrypt -k key | cmp - <(head -c 64M /dev/zero)`), '')
      for (const [name, load] of [
        ['app.mjs', 'import'],
        ['app.cjs', 'require'],
      ]) {
        fs.writeFileSync(path(name), createProgram(load))
        t.equal(await runOrThrow(app, process.execPath, name), 'true true', load)
      }
    })
  }
}
