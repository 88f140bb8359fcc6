// Reads extended attributes and ACLs from an entry's pax records, as GNU tar, bsdtar and we write them.

import { toRawBytes } from '../../fs/names.js'
import { ACCESS_ACL, formatAcl, DEFAULT_ACL, isTrivialAcl } from '../acl.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Header } from './blocks.js' */

/** The keys of the records that `decodeAttributes` reads. */
export const ATTRIBUTE_RECORD =
  /^((SCHILY|LIBARCHIVE)\.xattr\.|SCHILY\.acl\.(access|default|ace)$|RHT\.security\.selinux$)/

const XATTR_RECORD = /^(SCHILY|LIBARCHIVE)\.xattr\.(.*)$/s
/** The IDs in a binary ACL belong to the machine that wrote it, so they are not mapped to local names. */
const NO_ACCOUNTS = { names: new Map(), ids: new Map() }
const NO_OWNERS = { users: NO_ACCOUNTS, groups: NO_ACCOUNTS }

/** @type {(text: string, escapes: RegExp) => RawName} */
const decodeEscapes = (text, escapes) =>
  text.replace(escapes, (escape) => String.fromCharCode(parseInt(escape.slice(1), 16)))

/**
 * bsdtar writes each attribute twice, and escapes more of a name than GNU tar does. Its own records, which hold the
 * value in base64, therefore take precedence.
 * @param {Record<string, string | undefined>} records
 * @returns {Map<RawName, RawName>}
 */
function decodeXattrs(records) {
  const xattrs = new Map()
  for (const [key, value = ''] of Object.entries(records)) {
    const [, vendor, name] = XATTR_RECORD.exec(key) ?? []
    if (vendor === 'SCHILY' && !(`LIBARCHIVE.xattr.${name}` in records))
      xattrs.set(decodeEscapes(name, /%(25|3D)/g), value)
    if (vendor === 'LIBARCHIVE') {
      xattrs.set(decodeEscapes(name, /%[0-9a-f]{2}/gi), Buffer.from(value, 'base64').toString('latin1'))
    }
  }
  return xattrs
}

/**
 * @param {Record<string, string | undefined>} records
 * @returns {Pick<Header, 'xattrs' | 'acl' | 'defaultAcl'>}
 */
export function decodeAttributes(records) {
  const xattrs = decodeXattrs(records)
  const label = records['RHT.security.selinux']
  if (label && !xattrs.has('security.selinux')) xattrs.set('security.selinux', `${label}\0`)

  /**
   * `tar --xattrs` stores an ACL as the extended attribute that holds it.
   * @param {RawName} name
   * @returns {RawName | undefined}
   */
  function takeBinaryAcl(name) {
    const value = xattrs.get(name)
    if (value === undefined) return undefined
    xattrs.delete(name)
    // An unreadable ACL must still restrict the mode, so it is not treated as absent.
    return formatAcl(toRawBytes(value), NO_OWNERS) || 'malformed'
  }
  const [binaryAccess, binaryDefault] = [takeBinaryAcl(ACCESS_ACL), takeBinaryAcl(DEFAULT_ACL)]
  const acl = records['SCHILY.acl.access'] || binaryAccess || records['SCHILY.acl.ace']
  return {
    xattrs: xattrs.size > 0 ? [...xattrs] : undefined,
    acl: acl && !isTrivialAcl(acl) ? acl : undefined,
    defaultAcl: records['SCHILY.acl.default'] || binaryDefault,
  }
}
