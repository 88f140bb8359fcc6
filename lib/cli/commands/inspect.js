import { inspect } from '../../container/examine.js'
import { getSshIdentity } from '../../keys/ssh-identity.js'
import { checkKeysAbsent, getSlotName, resolveSlotNames } from '../../tree/slot-names.js'
import { redactAddress } from '../addresses.js'
import { forEachInput, UsageError } from '../failures.js'
import { addReadFlags, addTreeFlags, collectValues } from '../flags.js'
import { loadKeys, loadSigningOptions, readKeyOrName, readRecipients } from '../keys.js'
import { resolveContainerSource, resolveInputs } from '../paths.js'
import { formatSize, print, quote } from '../terminal.js'
import { forEachTree, createFileReporter, validateTreeNames } from '../trees.js'

/** @import { Command } from 'commander' */
/** @import { Key } from '../../index.js' */
/** @import { ReadFlags, TreeFlags } from '../flags.js' */

/** @typedef {Awaited<ReturnType<typeof inspect>>} ContainerInfo */
/** @typedef {{ comment?: string, fingerprint?: string, publicKey?: string }} KeyLabel */
/** @typedef {ContainerInfo['slots'][number] & KeyLabel} SlotInfo */
/** @typedef {ReadFlags & TreeFlags & { failIfKey?: string[] }} InspectFlags */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary("show a container's cipher, size and key ids")
    .description('Shows what each header says. With a key, it also proves that, and shows the metadata.')
    .argument('<input...>')
    .option('--fail-if-key <key-or-id>', 'exit with 1 if this key opens any input (repeatable)', collectValues)
  addReadFlags(addTreeFlags(command))
}

/**
 * @param {string[]} recipients The values of `-r`.
 * @returns {Promise<Map<string | undefined, KeyLabel>>} By key id.
 */
async function readKeyLabels(recipients) {
  const labels = new Map()
  for (const key of (await Array.fromAsync(recipients, readRecipients)).flat()) {
    const { comment, fingerprint } = (await getSshIdentity(key)) ?? {}
    labels.getOrInsert(await key.id(), { comment, fingerprint, publicKey: key.export() })
  }
  return labels
}

/** @type {(info: ContainerInfo, labels: Awaited<ReturnType<typeof readKeyLabels>>) => void} */
function addSlotLabels({ slots }, labels) {
  for (const slot of slots) Object.assign(slot, labels.get(slot.keyId))
}

/** Abbreviates an X-Wing public key, which has about 2,000 characters. */
const LONG_KEY_PATTERN = /^(.{24}).{100,}(.{8})$/

/**
 * @param {KeyLabel} [label]
 * @returns {string} Empty, or starts with a space. The fingerprint precedes the comment, which is arbitrary text.
 */
function formatKeyLabel({ comment, fingerprint, publicKey } = {}) {
  const text = fingerprint ? `${fingerprint} ${comment}`.trim() : publicKey?.replace(LONG_KEY_PATTERN, '$1...$2')
  return text ? ` ${text}` : ''
}

/**
 * @param {SlotInfo} slot
 * @returns {string}
 */
function describeSlot({ type, keyId, memory = 0, passes, name }) {
  if (type === 'password') return `password (Argon2id, ${formatSize(memory * 1024)}, ${passes} passes)`
  if (type === 'service') return `key service ${JSON.stringify(name)}`
  const typeLabels = {
    secret: 'secret key',
    x25519: 'X25519 pair',
    xwing: 'X-Wing pair',
    unknown: 'of an unknown kind',
  }
  return keyId ? `${keyId} (${typeLabels[type]})` : typeLabels[type]
}

/**
 * @param {Record<string, any>} [user] Its `sources` are shown on their own rows, if they are those of an archive.
 * @returns {string[][]}
 */
function describeUserMetadata(user) {
  if (!user) return []
  const { sources, ...otherFields } = user
  /** @type {(source: any) => boolean} */
  const isSource = (source) =>
    typeof source?.name === 'string' && typeof source.path === 'string' && Object.keys(source).length === 2
  if (!Array.isArray(sources) || sources.length === 0 || !sources.every(isSource))
    return [['user', JSON.stringify(user)]]
  const rows = sources.map(({ name, path }) => ['source', `${quote(path)}, stored as ${quote(name)}`])
  return Object.keys(otherFields).length > 0 ? [...rows, ['user', JSON.stringify(otherFields)]] : rows
}

/**
 * @param {string} input
 * @param {ContainerInfo} info
 */
function printContainerInfo(
  input,
  { version, cipher, chunkSize, size, storedSize, bound, signed, signer, slots, authenticated, metadata = {} },
) {
  const { mode, user, ...textFields } = metadata
  const rows = [
    ['format', `version ${version}, ${cipher}, chunks of ${chunkSize} bytes`],
    ['size', `${size} bytes (${formatSize(size)}), stored as ${storedSize}`],
    ['context', bound ? 'needed' : 'none'],
    ...(signed
      ? [['signer', signer ? `${signer.fingerprint} (${signer.publicKey})` : 'unknown: no key was given']]
      : []),
    ...slots.map((slot) => ['key', describeSlot(slot) + formatKeyLabel(/** @type {SlotInfo} */ (slot))]),
    ...Object.entries(textFields),
    ...(mode === undefined ? [] : [['mode', mode.toString(8).padStart(4, '0')]]),
    ...describeUserMetadata(user),
    ['checked', authenticated ? 'the header and the size; "verify" checks the rest' : 'nothing: no key was given'],
  ]
  print(input)
  for (const [label, value] of rows) print(`  ${label.padEnd(9)}${value}`)
}

/**
 * @param {string[]} inputs
 * @param {InspectFlags} flags
 * @param {{ key?: Key[], context?: string, failIfKey: (Key | string)[] }} options
 * @param {Awaited<ReturnType<typeof readKeyLabels>>} labels
 */
async function inspectTrees(inputs, flags, options, labels) {
  /** @param {string} name */
  const formatSlotName = (name) => name + formatKeyLabel(labels.get(name))
  const { inspectTree } = await import('../../tree/inspect.js')
  const isCheck = options.failIfKey.length > 0
  const reportFile = createFileReporter(flags, (name, { result: { size, slots, metadata, signed, signer } }) => {
    const signature = signer ? `, signed by ${signer.fingerprint}` : signed ? ', signed' : ''
    const time = metadata?.modified ? `, modified ${metadata.modified}` : ''
    if (!isCheck)
      print(
        `${name}: ${formatSize(size)}${time}${signature}, opens with ${slots.map(getSlotName).map(formatSlotName).join(', ')}`,
      )
  })
  return forEachTree(inputs, flags, {
    run: (tree, treeOptions) => inspectTree(tree, { ...options, ...treeOptions }),
    onDone(name, file) {
      addSlotLabels(file.result, labels)
      reportFile(name, file)
    },
    formatTotals({ inspected, size, keys }) {
      const counts = Object.entries(keys).map(([name, count]) => `${formatSlotName(name)} opens ${count}`)
      return `${inspected} inspected (${[formatSize(size), ...counts].join('; ')})`
    },
    isCheck,
  })
}

/**
 * @param {string[]} args
 * @param {InspectFlags} flags
 * @returns {Promise<number>}
 */
export async function runCommand(args, flags) {
  const inputs = flags.recursive ? validateTreeNames(args) : resolveInputs(args, { containers: true })
  /** @type {(Key | string)[]} */
  const failIfKey = []
  for (const value of flags.failIfKey ?? []) failIfKey.push(...(await readKeyOrName('--fail-if-key', value, flags)))
  const labels = await readKeyLabels(flags.recipient ?? [])
  const keys = await loadKeys({ ...flags, recipient: [] }, { optional: true })
  if (flags.signer && keys.length === 0) throw new UsageError('--signer needs a key, because the signer is encrypted.')
  const options = keys.length > 0 ? { key: keys, context: flags.context, ...(await loadSigningOptions(flags)) } : {}
  if (flags.recursive) return inspectTrees(inputs, flags, { ...options, failIfKey }, labels)
  return forEachInput(inputs, flags, async (input) => {
    const source = await resolveContainerSource(input)
    const info = await inspect(source, options)
    await checkKeysAbsent(info, failIfKey)
    if (failIfKey.length > 0 && typeof source === 'object' && 'store' in source) {
      const { listOldVersionFailures } = await import('../../tree/old-versions.js')
      for await (const { error } of listOldVersionFailures(source.store, await resolveSlotNames(failIfKey))) throw error
    }
    addSlotLabels(info, labels)
    if (!flags.json && !(flags.quiet && flags.failIfKey)) printContainerInfo(redactAddress(input), info)
    return info
  })
}
