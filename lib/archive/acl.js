// POSIX access control lists (ACLs). Linux stores an ACL in binary form in an extended attribute. A tar stores it as text,
// such as `user::rw-,user:ann:r--:1001,group::---,mask::r--,other::---`.
//
// While a file has an ACL, the group bits of its mode are the ACL mask, not the group's permissions. The mode alone may
// therefore grant more than the ACL, so code that drops an ACL must use `computeModeWithoutAcl`.

import { NO_ID, resolveLocalId } from './owners.js'

/** @import { RawName } from '../fs/names.js' */

/** @typedef {ReturnType<typeof import('./owners.js').readOwners>} Owners */

/** @typedef {{ mode: number, acl?: RawName }} Access */

/**
 * One line of an ACL.
 * @typedef {object} AclEntry
 * @property {number} tag One of `TAG`.
 * @property {number} permissions The bits for reading (4), writing (2) and executing (1).
 * @property {RawName} [name] Of a named user or group.
 * @property {number} [id] Of a named user or group.
 */

/** The extended attribute that stores the access ACL of a file or directory. */
export const ACCESS_ACL = 'system.posix_acl_access'
/** The extended attribute that stores the ACL inherited by a directory's new children. */
export const DEFAULT_ACL = 'system.posix_acl_default'

const TAG = { owner: 0x01, namedUser: 0x02, owningGroup: 0x04, namedGroup: 0x08, mask: 0x10, other: 0x20 }
const TAG_KEYWORDS = {
  [TAG.owner]: 'user',
  [TAG.namedUser]: 'user',
  [TAG.owningGroup]: 'group',
  [TAG.namedGroup]: 'group',
  [TAG.mask]: 'mask',
  [TAG.other]: 'other',
}
const BINARY_VERSION = 2
const VERSION_BYTES = 4
const ENTRY_BYTES = 8
/** Readers disagree on how other names are escaped, so those are written as numbers. */
const PLAIN_NAME = /^[A-Za-z_][\w.$-]*$/
const TEXT_ENTRY = /^(user|group|mask|other|[ugmo]):(?:([^:]*):)?([rwx-]{1,3})(?::(\d+))?$/
/** The entry of the owning group or of others. */
const BASE_ENTRY = /(?<=^|[,\s])((?:group|other|[go])::?)[rwx-]{1,3}(?=$|[\s,#])/g
/** macOS and FreeBSD use NFSv4 ACLs, which have no mask. Only a deny entry is more restrictive than the mode. */
const NFS4_ACL = /:(allow|deny)\b/
const NFS4_DENIAL = /[rwx][\w-]{0,15}:[\w-]{0,7}:deny\b/

/** @type {(bits: number) => string} */
const formatPermissions = (bits) => [...'rwx'].map((letter, index) => (bits & (4 >> index) ? letter : '-')).join('')

/** @type {(entry: AclEntry) => boolean} */
const isNamed = ({ tag }) => tag === TAG.namedUser || tag === TAG.namedGroup

/** @type {(entry: AclEntry, owners: Owners) => Owners['users']} */
const getAccounts = ({ tag }, owners) => (tag === TAG.namedUser ? owners.users : owners.groups)

/**
 * @param {Buffer} value An ACL in the kernel's binary form.
 * @param {Owners} owners
 * @returns {RawName} The text form that GNU tar and bsdtar read, or '' if `value` is not an ACL.
 */
export function formatAcl(value, owners) {
  if (value.length % ENTRY_BYTES !== VERSION_BYTES || value.readUInt32LE(0) !== BINARY_VERSION) return ''
  const lines = []
  for (let offset = VERSION_BYTES; offset < value.length; offset += ENTRY_BYTES) {
    const entry = {
      tag: value.readUInt16LE(offset),
      permissions: value.readUInt16LE(offset + 2),
      id: value.readUInt32LE(offset + 4),
    }
    const keyword = TAG_KEYWORDS[entry.tag]
    const permissions = formatPermissions(entry.permissions)
    const name = isNamed(entry) ? (getAccounts(entry, owners).names.get(entry.id) ?? '') : undefined
    if (name === undefined) lines.push(`${keyword}::${permissions}`)
    else if (PLAIN_NAME.test(name)) lines.push(`${keyword}:${name}:${permissions}:${entry.id}`)
    else lines.push(`${keyword}:${entry.id}:${permissions}`)
  }
  return lines.join(',')
}

/** @type {(mode: number) => RawName} Returns the access ACL that only repeats `mode`. */
export const formatTrivialAcl = (mode) =>
  `user::${formatPermissions(mode >> 6)},group::${formatPermissions(mode >> 3)},other::${formatPermissions(mode)}`

/**
 * @param {string} line
 * @returns {AclEntry | undefined} Undefined if it is malformed.
 */
function parseEntry(line) {
  const match = TEXT_ENTRY.exec(line)
  if (!match) return undefined
  const [, keyword, qualifier, letters, numericId] = match
  const permissions = [...'rwx'].reduce((bits, letter, index) => bits | (letters.includes(letter) ? 4 >> index : 0), 0)
  const kind = keyword[0]
  if (!qualifier)
    return { tag: Number({ u: TAG.owner, g: TAG.owningGroup, m: TAG.mask, o: TAG.other }[kind]), permissions }
  if (kind !== 'u' && kind !== 'g') return undefined
  const tag = kind === 'u' ? TAG.namedUser : TAG.namedGroup
  if (/^\d+$/.test(qualifier)) return { tag, permissions, id: Number(qualifier) }
  // GNU tar writes a space in a name as `\040`.
  const name = qualifier.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(parseInt(octal, 8)))
  return { tag, permissions, name, id: numericId === undefined ? undefined : Number(numericId) }
}

/**
 * GNU tar puts each entry on a line, perhaps with a comment. bsdtar puts commas between them.
 * @param {RawName} text
 * @returns {AclEntry[] | undefined} Undefined if it is malformed.
 */
function parseAcl(text) {
  const lines = text.replace(/#.*/g, '').split(/[,\n]/)
  const entries = lines.flatMap((line) => (line.trim() ? [parseEntry(line.trim())] : []))
  const isWellFormed = entries.length > 0 && entries.every((entry) => entry !== undefined)
  return isWellFormed ? /** @type {AclEntry[]} */ (entries) : undefined
}

/**
 * GNU tar writes an ACL for every directory that has a default ACL, even one that only repeats the mode.
 * @param {RawName} text
 * @returns {boolean}
 */
export function isTrivialAcl(text) {
  return parseAcl(text)?.every((entry) => !isNamed(entry) && entry.tag !== TAG.mask) ?? false
}

/**
 * @param {RawName} text
 * @param {Owners} owners
 * @returns {Buffer} The kernel's binary form. Throws if `text` is malformed or names an unknown account.
 */
export function encodeAcl(text, owners) {
  const entries = parseAcl(text)
  if (!entries) throw new Error('the archive holds an ACL that is malformed, or is not a POSIX one')
  const resolved = entries.map((entry) => {
    const id = isNamed(entry) ? resolveLocalId(entry, getAccounts(entry, owners)) : NO_ID
    if (id === undefined || (isNamed(entry) && id >= NO_ID)) {
      throw new Error('an ACL names an unknown user or group')
    }
    return { ...entry, id }
  })
  resolved.sort((left, right) => left.tag - right.tag || left.id - right.id)
  const value = Buffer.alloc(VERSION_BYTES + resolved.length * ENTRY_BYTES)
  value.writeUInt32LE(BINARY_VERSION)
  for (const [index, { tag, permissions, id }] of resolved.entries()) {
    const offset = VERSION_BYTES + index * ENTRY_BYTES
    value.writeUInt16LE(tag, offset)
    value.writeUInt16LE(permissions, offset + 2)
    value.writeUInt32LE(id, offset + 4)
  }
  return value
}

/**
 * Returns the most permissive mode that grants no more than the ACL. An ACL can also deny access: without it, a named
 * user falls back to the group or other bits, and a member of a named group to the other bits.
 * @param {number} mode
 * @param {RawName} text The access ACL. If it may deny access in an unsupported format, only the owner bits are kept.
 * @returns {number}
 */
export function computeModeWithoutAcl(mode, text) {
  const entries = parseAcl(text)
  if (!entries) return NFS4_ACL.test(text) && !NFS4_DENIAL.test(text) ? mode : mode & ~0o077
  const mask = entries.find(({ tag }) => tag === TAG.mask)?.permissions ?? 0o7
  let group = (entries.find(({ tag }) => tag === TAG.owningGroup)?.permissions ?? 0) & mask
  let others = mode & 0o7
  for (const { tag, permissions } of entries.filter(isNamed)) {
    others &= permissions & mask
    if (tag === TAG.namedUser) group &= permissions
  }
  return (mode & ~0o077) | (mode & (group << 3)) | others
}

/**
 * Only GNU tar stores this mode in the header. bsdtar and we store one that is safe without the ACL.
 * @param {number} mode
 * @param {RawName} text An access ACL.
 * @returns {number} The mode that a file has while it has that ACL.
 */
export function computeModeWithAcl(mode, text) {
  const permissions = new Map(parseAcl(text)?.map(({ tag, permissions }) => [tag, permissions]))
  const group = permissions.get(TAG.mask) ?? permissions.get(TAG.owningGroup) ?? 0
  return (mode & ~0o077) | (group << 3) | (permissions.get(TAG.other) ?? 0)
}

/** @type {(entry: Access) => number} The mode that a file had when it was archived. */
export const getOriginalMode = ({ mode, acl }) => (acl ? computeModeWithAcl(mode, acl) : mode)

/**
 * @param {Access} entry
 * @returns {{ group: number, other: number }} The effective permissions of the owning group and of others.
 */
function getBasePermissions({ mode, acl }) {
  const permissions = new Map((acl ? parseAcl(acl) : undefined)?.map(({ tag, permissions }) => [tag, permissions]))
  return {
    group: (permissions.get(TAG.owningGroup) ?? mode >> 3) & (permissions.get(TAG.mask) ?? 0o7),
    other: permissions.get(TAG.other) ?? mode & 0o7,
  }
}

/** @type {(entry: Access) => boolean} Whether membership of the owning group changes a user's access. */
export function dependsOnGroup(entry) {
  if (!entry.acl) return ((entry.mode >> 3) & 0o7) !== (entry.mode & 0o7)
  const { group, other } = getBasePermissions(entry)
  return group !== other
}

/**
 * For a file that gets another owning group. The members of each group may have counted as others for the other group.
 * @template {Access} Entry
 * @param {Entry} entry
 * @param {number} allowedGroupBits The permissions (0 to 7) that the new group has already.
 * @returns {Entry} A copy that grants no user more than `entry` or `allowedGroupBits` did.
 */
export function restrictForOtherGroup(entry, allowedGroupBits) {
  const original = getBasePermissions(entry)
  const [group, other] = [original.group & (original.other | allowedGroupBits), original.other & original.group]
  const acl = entry.acl?.replace(BASE_ENTRY, (_, tag) => tag + formatPermissions(tag.startsWith('g') ? group : other))
  return { ...entry, acl, mode: entry.mode & (~0o077 | (group << 3) | other) }
}
