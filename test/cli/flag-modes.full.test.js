// Runs each mode of each command with and without each flag of commander's list. The flag must change the outcome, or be
// a usage error.

import fs from 'node:fs'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import t from 'tap'
import { listArchive, packFolders } from '../../lib/archive/index.js'
import { encryptFile, generateKey, generateKeyPair, inspect, password, rekey } from '../../lib/index.js'
import { buildIndexedTar } from '../archive/support.js'
import { createFaultOptions, writeFileTree } from '../support/backups.js'
import { createWorkspace, runCli } from '../support/cli.js'
import {
  computeSha256,
  createSeededBytes,
  createTempDirectory,
  flipBit,
  MINIMAL_ARGON2_COST,
} from '../support/common.js'
import { OTHER_SIGNER, SIGNER } from '../support/signing.js'
import { loadCommands } from './support/commands.js'

t.setTimeout(1_800_000)
t.jobs = 2

const splitWords = (text = '') => text.match(/\S+/g) ?? []

/** A script may pass these to every command. */
const SHARED_FLAGS = splitWords(`--key --key-password-file --password --password-file --threads --force --quiet --json
  --retry-for --timeout --limit-rate --single-writer --drop-unreadable-attributes`)
/** Their effect needs a mount point, extended attributes or root, and is tested in test/archive. */
const SYSTEM_FLAGS = splitWords('--one-file-system --no-xattrs --same-owner')

const DIRECTORY_FLAGS = `--exclude --exclude-from --exclude-caches --ignore-file --no-xattrs --one-file-system --keep-going
  --allow-changed --keep-paths`
const ENCRYPT_FLAGS = '--level --no-fail-if-empty --exec'
const TO_FLAGS = '--to --to-password --to-password-file'
const CHANGE_FLAGS = '--add --add-password --add-password-file --remove --remove-password --remove-password-file'

/**
 * For each command line, the flags that it refuses, and those that it accepts with no effect. A reader accepts -r, and
 * `inspect` without a key accepts a context, so that a script can pass them the key flags of `encrypt`.
 */
const MODES = {
  'keygen -o new': {},
  'keygen -o new --post-quantum': { ignored: '--pair' },
  'encrypt a -k key': { refused: `${ENCRYPT_FLAGS} ${DIRECTORY_FLAGS}` },
  'encrypt -k key -o old -f': { refused: `--level --exec --remove-source ${DIRECTORY_FLAGS}` },
  'encrypt -k key -o new --zstd --exec -- cat a': {
    refused: `--no-fail-if-empty --remove-source --compress ${DIRECTORY_FLAGS}`,
  },
  'encrypt a -k key --remove-source': { refused: `${ENCRYPT_FLAGS} --zstd --compress ${DIRECTORY_FLAGS}` },
  'encrypt parent/d -k key': { refused: ENCRYPT_FLAGS },
  'decrypt tree/x.ccr -k key': { refused: '--exec --bind-ids', ignored: '--recipient' },
  'decrypt tree/x.ccr -k key --range 0-9': {
    refused: '--exec --salvage --allow-changed --recursive --bind-ids',
    ignored: '--recipient',
  },
  'decrypt tree/x.ccr -k key --salvage': { refused: '--exec --range --recursive --bind-ids', ignored: '--recipient' },
  'decrypt tree/x.ccr -k key --exec -- wc -c': {
    refused: '--output --salvage --recursive --bind-ids',
    ignored: '--recipient',
  },
  'decrypt --recursive tree -k key': { refused: '--exec --range --salvage', ignored: '--recipient' },
  'verify tree/x.ccr -k key': { refused: '--bind-ids', ignored: '--recipient' },
  'verify --recursive tree -k key': { ignored: '--recipient' },
  'inspect tree/x.ccr -k key': { refused: '--bind-ids' },
  'inspect tree/x.ccr': { refused: '--bind-ids --signer', ignored: '--context' },
  'inspect --recursive tree -k key --json': {},
  'inspect --recursive tree': { refused: '--signer', ignored: '--context --bind-ids' },
  'rekey tree/x.ccr -k key --add other': { refused: `${TO_FLAGS} --recipient --sign --bind-ids` },
  'rekey tree/x.ccr -k key --to other': { refused: `${CHANGE_FLAGS} --recipient --sign --bind-ids` },
  'rekey tree/x.ccr -k key --reencrypt --add public': { refused: `${TO_FLAGS} --bind-ids`, ignored: '--recipient' },
  'rekey tree/x.ccr -k key --reencrypt --to key': { refused: `${CHANGE_FLAGS} --recipient --bind-ids` },
  'rekey --recursive tree -k key --add other': { refused: `${TO_FLAGS} --recipient --sign` },
  'list tree/x.ccr -k key': { ignored: '--recipient' },
  // JSON always has the fields of --long.
  'list tree/x.ccr -k key --json': { ignored: '--recipient --long' },
  'extract tree/x.ccr -k key': { ignored: '--recipient' },
  'extract tree/x.ccr -k key --to-stdout': { refused: '--directory --same-owner --no-xattrs', ignored: '--recipient' },
  'compare tree/x.ccr -k key': { ignored: '--recipient' },
  'import parent new -k key': {},
  'sweep tree': {},
}

const FLAG_VALUES = {
  '--output': 'output',
  '--directory': 'parent',
  '--recipient': 'public',
  '--context': 'text',
  '--sign': 'signer',
  '--signer': 'other-signer.pub',
  '--cipher': 'aes-ctr',
  '--chunk-size': '1k',
  '--level': '19',
  '--exclude': 'log',
  '--include': 'log',
  '--exclude-from': 'parent/d/rules',
  '--ignore-file': 'rules',
  '--range': '0-9',
  '--max-age': '1s',
  '--older-than': '1000000d',
  '--prefix': 'prefix/',
  '--fail-if-key': 'key',
  '--add': 'third',
  '--to': 'third',
  '--remove': 'key',
  '--add-password-file': 'password',
  '--to-password-file': 'password',
  '--remove-password-file': 'password',
}

const { directory: fixtureDirectory, path: getFixturePath, key } = createWorkspace(t)
const { publicKey } = await generateKeyPair()
const [otherKey, thirdKey] = [generateKey(), generateKey()]
const text = Array.from({ length: 3000 }, (_, index) => index ** 2).join('\n')
writeFileTree(fixtureDirectory, {
  a: text,
  old: 'an earlier output',
  other: otherKey.export(),
  third: thirdKey.export(),
  public: publicKey.export(),
  password: 'password',
  signer: SIGNER.privateKey,
  'other-signer.pub': OTHER_SIGNER.publicKey,
  'parent/d/log': createSeededBytes(300_000),
  'parent/d/rules': 'log',
  'parent/d/cache/CACHEDIR.TAG': 'Signature: 8a477f597d28d172789f06886806bc55',
  'parent/d/cache/entry': 'data',
  'tree/': '',
})
const archiveOptions = {
  key: [key, publicKey],
  metadata: { name: 'd.tar', modified: new Date(0) },
  overwrite: true,
}
await encryptFile(packFolders(getFixturePath('parent/d')), getFixturePath('tree/x.ccr'), archiveOptions)
const container = fs.readFileSync(getFixturePath('tree/x.ccr'))
const changedTar = await buildIndexedTar([
  { name: 'log', body: 'data', problems: [{ name: 'log', kind: 'changed', reason: 'CHANGED' }] },
])

function emptyInputs(path) {
  fs.truncateSync(path('a'))
  fs.rmSync(path('parent/d'), { recursive: true })
  fs.mkdirSync(path('parent/d'))
}

async function changeArchivedFile(path) {
  await encryptFile(changedTar, path('tree/x.ccr'), archiveOptions)
  return createFaultOptions({ on: 'read', path: 'parent/d/log$', effect: 'append', victim: 'parent/d/log' })
}

/** Each function creates the condition under which its flag matters, and may return options for `runCli`. */
const FLAG_CONDITIONS = {
  '--fail-if-empty': (path) => (emptyInputs(path), fs.rmSync(path('old'))),
  '--no-fail-if-empty': emptyInputs,
  '--keep-going': changeArchivedFile,
  '--allow-changed': changeArchivedFile,
  '--salvage': (path) => fs.writeFileSync(path('tree/x.ccr'), flipBit(container, 100_000)),
  async '--remove-password-file'(path) {
    await rekey(path('tree/x.ccr'), { key, add: password('password', MINIMAL_ARGON2_COST) })
  },
  '--older-than': (path) => fs.writeFileSync(path(`tree/.chunkcrypt-${'0'.repeat(16)}.tmp`), ''),
}

/** Describes a file by the properties that are equal in two runs of one command line. */
async function describeFile(path) {
  const bytes = fs.readFileSync(path)
  const keyType = /^# chunkcrypt (\w+) key/.exec(bytes)?.[1]
  if (keyType) return { keyType, size: bytes.length }
  const header = await inspect(bytes).catch(() => undefined)
  if (!header) return computeSha256(bytes)
  const { cipher, chunkSize, bound, signed, slots } = header
  const getEntryPaths = () => Array.fromAsync(listArchive(bytes, { key }), (entry) => entry.path)
  const contents = await getEntryPaths().catch(() => header.size)
  const hasOriginalFrames = bytes.subarray(-16).equals(container.subarray(-16))
  return { cipher, chunkSize, bound, signed, slots, contents, hasOriginalFrames }
}

/** Runs a command in a copy of the fixture, and returns its exit code, its output and the files afterwards. */
async function getOutcome(t, args, createCondition) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  fs.cpSync(fixtureDirectory, directory, { recursive: true, preserveTimestamps: true })
  const options = await createCondition?.(path)
  // A detached process has no terminal, so a prompt fails.
  const runOptions = { cwd: directory, input: fs.readFileSync(path('a')), detached: true, ...options }
  const { code, stdout, stderr } = await runCli(args, runOptions)
  const files = {}
  for (const name of fs.readdirSync(directory, { recursive: true }))
    if (fs.statSync(path(name)).isFile()) files[name] = await describeFile(path(name))
  fs.rmSync(directory, { recursive: true })
  return { code, stdout: stdout.replace(/^ccpub\S+/, 'ccpub'), stderr: stderr.replaceAll(directory, ''), files }
}

const commands = await loadCommands()

t.test('the table has every command that exits by itself', async (t) => {
  const names = new Set(Object.keys(MODES).map((line) => splitWords(line)[0]))
  t.same([...new Set(commands.keys()).difference(names)], ['serve'])
})

for (const [line, { refused, ignored }] of Object.entries(MODES)) {
  t.test(line, async (t) => {
    const [name, ...args] = splitWords(line)
    const baseline = await getOutcome(t, [name, ...args])
    t.equal(baseline.code, name === 'compare' ? 1 : 0, baseline.stderr)
    t.same(await getOutcome(t, [name, ...args]), baseline, 'the outcome is deterministic')

    const actual = { refused: [], ignored: [] }
    for (const { long, short = long, required } of commands.get(name).options) {
      if (SHARED_FLAGS.includes(long) || args.includes(long) || args.includes(short)) continue
      if (required) t.ok(FLAG_VALUES[long], `${long} has a value in FLAG_VALUES`)
      const createCondition = FLAG_CONDITIONS[long]
      const flagArgs = required ? [long, FLAG_VALUES[long]] : [long]
      const outcome = await getOutcome(t, [name, ...flagArgs, ...args], createCondition)
      if (outcome.code === 2 && new RegExp(`(?<![\\w-])(${long}|${short})(?![\\w-])`).test(outcome.stderr)) {
        actual.refused.push(long)
      } else if (!SYSTEM_FLAGS.includes(long)) {
        const outcomeWithoutFlag = createCondition ? await getOutcome(t, [name, ...args], createCondition) : baseline
        if (isDeepStrictEqual(outcome, outcomeWithoutFlag)) actual.ignored.push(long)
      }
    }
    t.same(actual.refused.sort(), splitWords(refused).sort(), 'refused flags')
    t.same(actual.ignored.sort(), splitWords(ignored).sort(), 'ignored flags')
  })
}
