// Times each workload on a tiny, a medium and a large input, on disk. BENCH_FILTER is a regular expression that selects
// workloads by their labels, such as "vault.put, 1 KiB".

import fs from 'node:fs/promises'
import { join } from 'node:path'
import { importFromCheckout, listCheckouts, CURRENT_CHECKOUT, OTHER_CHECKOUT } from '../harness/checkouts.js'
import { measureCost } from '../harness/measure.js'
import { createPlaintext, KiB, MiB } from '../harness/plaintext.js'
import { checkOutput, runRounds } from '../harness/rounds.js'
import { withSuiteDirectory } from '../harness/temp-directory.js'
import { formatSize } from '../report/format.js'
import { COMMAND_WORKLOADS, OBJECT_WORKLOADS, sealPlain, TREE_WORKLOADS } from './workloads.js'

/** @import { Options, Run } from '../suites.js' */
/** @typedef {Awaited<ReturnType<typeof createFixture>>} Fixture */

/** A round repeats its call for at least this long. */
const MIN_ROUND_MS = 20
const MIN_WARM_UP_MS = 100
const FILTER = new RegExp(process.env.BENCH_FILTER ?? '')

/**
 * @param {string} root The checkout.
 * @param {string} directory It is created.
 */
async function createFixture(root, directory) {
  const [lib, tree, web, { fileStore }] = await Promise.all(
    ['.', './tree', './browser', './stores/file'].map((entry) => importFromCheckout(root, entry)),
  )
  /** @param {string} name */
  const resolvePath = (name) => join(directory, name)
  await fs.mkdir(directory)
  const [plain, sealed, rotated, spare] = ['plain', 'sealed', 'rotated', 'spare'].map(resolvePath)
  const [keys, keyFiles] = [[lib.generateKey(), lib.generateKey()], ['0.key', '1.key'].map(resolvePath)]
  await Promise.all(keys.map((key, index) => lib.writeKeyFile(keyFiles[index], key.export())))
  const options = { key: keys[0] }
  const vault = lib.createVault({ ...options, store: fileStore(resolvePath('vault')) })
  let nameCount = 0
  const newName = () => `new-${nameCount++}`
  const newPath = () => resolvePath(newName())
  const paths = { root, plain, sealed, rotated, spare, keyFiles, keyFile: keyFiles[0], newName, newPath }
  return { ...paths, lib, tree, web, vault, keys, options }
}

/** @type {(fixture: Fixture, size: number) => Promise<object>} */
async function prepareObjects({ lib, vault, options, plain, sealed, rotated, newName, newPath }, size) {
  const data = createPlaintext(size)
  const container = await lib.encrypt(data, options)
  const [ids, paths] = [
    [newName(), newName()],
    [newPath(), newPath()],
  ]
  for (const path of [plain, paths[0]]) await fs.writeFile(path, data, { flush: true })
  for (const path of [sealed, rotated]) await fs.writeFile(path, container, { flush: true })
  for (const id of ['a', ids[0]]) await vault.put(id, data)
  return { data, container, plainSealed: sealPlain(data), ids, paths }
}

/** @type {(fixture: Fixture, fileCount: number) => Promise<object>} */
async function prepareTrees({ tree, vault, options, plain, sealed, rotated }, fileCount) {
  const data = createPlaintext(KiB)
  await fs.mkdir(plain)
  for (let index = 0; index < fileCount; index++) await fs.writeFile(join(plain, `${index}.txt`), data)
  for (const destination of [sealed, rotated, vault]) await tree.importTree(plain, destination, options)
  return { data }
}

/** @type {(label: string, call: (fixture: any) => Promise<any>, fixture: any, warmUp: boolean) => Promise<Record<string, { ms: number }>>} */
async function timeRound(label, call, fixture, warmUp) {
  let callCount = 0
  const { value, seconds } = await measureCost(async () => {
    for (const deadline = performance.now() + (warmUp ? MIN_WARM_UP_MS : MIN_ROUND_MS); ;) {
      const result = await call(fixture)
      callCount++
      if (performance.now() > deadline) return result
    }
  })
  checkOutput(value instanceof Uint8Array ? fixture.data.equals(value) : !value?.failed?.length, label)
  return { [label]: { ms: (1000 * seconds) / callCount } }
}

/**
 * @param {import('./workloads.js').Workload[]} workloads
 * @param {{ sizes: number[], format: (size: number) => string, prepare: typeof prepareObjects, rounds: number }} plan
 * @param {Options} options
 */
async function runWorkloads(workloads, { sizes, format, prepare, rounds }, { quick, beside }) {
  const rows = []
  for (const size of quick ? sizes.slice(0, 1) : sizes) {
    const selected = workloads.filter(([name]) => FILTER.test(`${name}, ${format(size)}`))
    if (selected.length === 0) continue
    const sizeRows = await withSuiteDirectory('disk', async (resolvePath) => {
      const sides = []
      for (const { tool, root } of [...listCheckouts(beside), { ...CURRENT_CHECKOUT, tool: 'plain' }]) {
        const fixture = await createFixture(root, resolvePath(tool))
        sides.push({ tool, fixture: { ...fixture, ...(await prepare(fixture, size)) } })
      }
      const rows = []
      for (const [name, ours, plain] of selected) {
        const contenders = sides.map(({ tool, fixture }) => ({
          tool,
          run: (/** @type {{ warmUp: boolean }} */ { warmUp }) =>
            timeRound(`${name}, ${format(size)}`, tool === 'plain' ? plain : ours, fixture, warmUp).catch((error) =>
              // The other checkout may lack the function.
              tool === OTHER_CHECKOUT && error instanceof TypeError ? {} : Promise.reject(error),
            ),
        }))
        rows.push(...(await runRounds(contenders, { rounds: quick ? 1 : rounds })))
      }
      return rows
    })
    rows.push(...sizeRows)
  }
  return rows
}

const TREE_PLAN = {
  sizes: [1, 50, 500],
  format: (/** @type {number} */ count) => `${count} ${count === 1 ? 'file' : 'files'}`,
  prepare: prepareTrees,
  rounds: 3,
}

/** @type {Run} */
export const runObjectSuite = (options) =>
  runWorkloads(
    OBJECT_WORKLOADS,
    { sizes: [KiB, MiB, 32 * MiB], format: formatSize, prepare: prepareObjects, rounds: 5 },
    options,
  )

/** @type {Run} */
export const runTreeSuite = (options) => runWorkloads(TREE_WORKLOADS, TREE_PLAN, options)

/** @type {Run} */
export const runCommandSuite = (options) => runWorkloads(COMMAND_WORKLOADS, TREE_PLAN, options)
