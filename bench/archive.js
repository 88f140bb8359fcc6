// Benchmarks directory archives against the equivalent tar pipelines. Whole commands are timed on disk, with their inputs
// in the page cache. chunkcrypt fsyncs the archive that it writes, and the pipelines do not.

import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { generateKey } from '../lib/index.js'
import { executeCommand, timeCommand, getProgramVersion } from './harness/children.js'
import { checkOutput, runRounds } from './harness/rounds.js'
import { withSuiteDirectory } from './harness/temp-directory.js'
import { computeSpread } from './harness/statistics.js'

/** @import { Contender } from './harness/rounds.js' */

/**
 * @typedef {object} Tool `pack` and `unpack` return a shell command line.
 * @property {string} tool
 * @property {(directory: string, archive: string) => string} pack
 * @property {(archive: string, directory: string) => string} unpack
 */

const MODULES_DIRECTORY = fileURLToPath(new URL('../node_modules', import.meta.url))
const FULL = {
  rounds: 7,
  files: 15_000,
  sizesMiB: [4, 1024],
  modulesDirectory: MODULES_DIRECTORY,
}
const QUICK = {
  rounds: 2,
  files: 1500,
  sizesMiB: [4, 64],
  modulesDirectory: `${MODULES_DIRECTORY}/express`,
}
const LARGE_FILE_COUNT = 16

/** These flags make tar store what chunkcrypt stores. */
const TAR = 'tar --format=posix --acls --xattrs -S'

/** @type {(word: string) => string} */
const quoteShellWord = (word) => `'${word.replaceAll("'", "'\\''")}'`
const CHUNKCRYPT = [process.execPath, fileURLToPath(new URL('../bin/chunkcrypt.js', import.meta.url))]
  .map(quoteShellWord)
  .join(' ')

/** @type {(flags?: string) => Tool} */
const createChunkcryptTool = (flags = '') => ({
  tool: `chunkcrypt${flags}`,
  pack: (directory, archive) => `${CHUNKCRYPT} encrypt ${directory} -o ${archive}${flags}`,
  unpack: (archive, directory) => `${CHUNKCRYPT} extract ${archive} -C ${directory}`,
})

/** @type {(filter?: string) => Tool[]} Empty if `age` or `filter` is not installed. */
function createPipelineTools(filter) {
  if (!getProgramVersion('age') || (filter && !getProgramVersion(filter.split(' ')[0]))) return []
  const [zip, unzip] = filter ? [`${filter} | `, `${filter} -d | `] : ['', '']
  /** @type {Tool} */
  const tool = {
    tool: `tar | ${zip}age`,
    pack: (directory, archive) => `${TAR} -cf - ${directory} | ${zip}age -R age.pub -o ${archive}`,
    unpack: (archive, directory) => `age -d -i age.key ${archive} | ${unzip}${TAR} -xf - -C ${directory}`,
  }
  return [tool]
}

/**
 * Creates `count` files of `size` bytes, 100 per directory.
 * @param {string} root
 * @param {number} count
 * @param {number} size
 */
function createSmallFiles(root, count, size) {
  for (let index = 0; index < count; index++) {
    const directory = `${root}/part-${Math.floor(index / 100)}`
    if (index % 100 === 0) fs.mkdirSync(directory, { recursive: true })
    fs.writeFileSync(`${directory}/file-${index}.dat`, randomBytes(size))
  }
}

/**
 * The large files are allocated but never written, which is fast. Sparse files would not be stored in full. The small
 * file sorts last.
 * @param {Workspace} workspace
 * @param {string} root
 * @param {number} sizeMiB
 */
async function createLargeFiles(workspace, root, sizeMiB) {
  fs.mkdirSync(root)
  for (let index = 0; index < LARGE_FILE_COUNT; index++) {
    await workspace.run(
      `fallocate -l ${(sizeMiB * 2 ** 20) / LARGE_FILE_COUNT} ${quoteShellWord(`${root}/large-${index}`)}`,
    )
  }
  fs.writeFileSync(`${root}/small`, randomBytes(1024))
}

/** A temporary directory and its keys. */
class Workspace {
  #resolvePath
  #env = { CHUNKCRYPT_KEY: generateKey().export() }
  #outputCount = 0

  /** @param {(name: string) => string} resolvePath */
  constructor(resolvePath) {
    this.#resolvePath = resolvePath
  }

  /** @param {string} line */
  #buildCommand = (line) => ['bash', '-o', 'pipefail', '-c', `cd ${quoteShellWord(this.#resolvePath('.'))} && ${line}`]

  /** @param {string} line */
  run = (line) => executeCommand(this.#buildCommand(line), { env: this.#env })

  /** @param {string} line Timed after a sync, so that earlier write-back is excluded. */
  async timeLine(line) {
    await this.run('sync -f .')
    const { seconds, cpu, peak } = await timeCommand(this.#buildCommand(line), { env: this.#env })
    return { ms: seconds * 1000, cpu, peak }
  }

  /** Directories are removed only at the end, because ext4 is slow to create files after recent deletions. */
  createOutputDirectory() {
    const name = `out-${++this.#outputCount}`
    fs.mkdirSync(this.#resolvePath(name))
    return name
  }

  /**
   * @param {Tool} tool
   * @param {string} directory
   * @param {string} work
   * @returns {Contender & { getArchiveBytes: () => number }}
   */
  createContender({ tool, pack, unpack }, directory, work) {
    let archiveBytes = 0
    /** @type {Contender['run']} */
    const run = async ({ warmUp }) => {
      const outputDirectory = this.createOutputDirectory()
      const packed = await this.timeLine(pack(directory, `${outputDirectory}.archive`))
      const unpacked = await this.timeLine(unpack(`${outputDirectory}.archive`, outputDirectory))
      archiveBytes = fs.statSync(this.#resolvePath(`${outputDirectory}.archive`)).size
      if (warmUp) await this.run(`diff -rq --no-dereference ${directory} ${outputDirectory}/${directory}`)
      return { [`archive ${work}`]: packed, [`extract ${work}`]: unpacked }
    }
    return { tool, run, getArchiveBytes: () => archiveBytes }
  }
}

/**
 * @param {(Contender & { getArchiveBytes?: () => number })[]} contenders
 * @param {number} rounds
 * @returns `timeRatio` (of the best rounds) and `sizeRatio` are relative to the first contender.
 */
async function compareContenders(contenders, rounds) {
  const rows = await runRounds(contenders, { rounds })
  return rows.map(({ work, tool, samples: { ms = [], cpu, peak } }) => {
    const { median, min, max } = computeSpread(ms.map(Math.round))
    const firstBest = Math.min(...(rows.find((row) => row.work === work)?.samples.ms ?? []))
    const [bytes, firstBytes] = [contenders.find((contender) => contender.tool === tool), contenders[0]].map(
      (contender) => contender?.getArchiveBytes?.(),
    )
    return {
      measure: work,
      tool,
      unit: 'ms',
      median,
      min,
      max,
      timeRatio: Number((Math.min(...ms) / firstBest).toFixed(2)),
      cpuSeconds: cpu && Math.min(...cpu),
      peakMiB: peak && Math.round(Math.max(...peak)),
      sizeRatio: bytes && firstBytes && Number((bytes / firstBytes).toFixed(3)),
    }
  })
}

/**
 * @param {Workspace} workspace
 * @param {typeof FULL} plan
 * @param {[filter: string, flag: string, description: string]} compression
 */
async function compareOnModules(workspace, { modulesDirectory, rounds }, [filter, flag, description]) {
  await workspace.run(`cp -a ${quoteShellWord(fs.realpathSync(modulesDirectory))} modules`)
  const tools = [...createPipelineTools(filter), createChunkcryptTool(` ${flag}`)]
  return compareContenders(
    tools.map((tool) => workspace.createContender(tool, 'modules', `node_modules, ${description}`)),
    Math.min(rounds, 3),
  )
}

/** @type {Record<string, (workspace: Workspace, resolvePath: (name: string) => string, plan: typeof FULL) => ReturnType<typeof compareContenders>>} */
const SCENARIOS = {
  small(workspace, resolvePath, { files, rounds }) {
    createSmallFiles(resolvePath('small'), files, 4096)
    return compareContenders(
      [...createPipelineTools(), createChunkcryptTool()].map((tool) =>
        workspace.createContender(tool, 'small', `${files} files of 4 KiB`),
      ),
      rounds,
    )
  },

  compress: (workspace, _, plan) => compareOnModules(workspace, plan, ['pigz', '--compress', 'gzip level 6']),

  zstd: (workspace, _, plan) => compareOnModules(workspace, plan, ['zstd -T0', '--zstd', 'zstd level 3']),

  async seek(workspace, resolvePath, { sizesMiB, rounds }) {
    for (const size of sizesMiB) {
      await createLargeFiles(workspace, resolvePath(`s${size}`), size)
      await workspace.run(createChunkcryptTool().pack(`s${size}`, `s${size}.ccr`))
      checkOutput(fs.statSync(resolvePath(`s${size}.ccr`)).size > size * 2 ** 20, 'encrypt')
      await workspace.run(`rm s${size}/large-*`)
    }
    const contenders = sizesMiB.map((size) => ({
      tool: `chunkcrypt, from ${size} MiB`,
      async run() {
        const [outputDirectory, name] = [workspace.createOutputDirectory(), `s${size}/small`]
        const cost = await workspace.timeLine(
          `${createChunkcryptTool().unpack(`s${size}.ccr`, outputDirectory)} ${name}`,
        )
        checkOutput(
          fs.readFileSync(resolvePath(`${outputDirectory}/${name}`)).equals(fs.readFileSync(resolvePath(name))),
          'extract',
        )
        return { 'extract one small file': cost }
      },
    }))
    return compareContenders(contenders, rounds)
  },
}

/** @param {{ quick?: boolean, only?: string[] }} [options] `only` is a subset of: small, compress, zstd, seek. */
export async function run({ quick = false, only = [] } = {}) {
  const rows = []
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    if (only.length > 0 && !only.includes(name)) continue
    const scenarioRows = await withSuiteDirectory('disk', async (resolvePath) => {
      const workspace = new Workspace(resolvePath)
      if (getProgramVersion('age')) await workspace.run('age-keygen -o age.key && age-keygen -y age.key > age.pub')
      return scenario(workspace, resolvePath, quick ? QUICK : FULL)
    })
    rows.push(...scenarioRows)
  }
  return rows
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const args = process.argv.slice(2)
  console.table(await run({ quick: args.includes('--quick'), only: args.filter((arg) => arg !== '--quick') }))
}
