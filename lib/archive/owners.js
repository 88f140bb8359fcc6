// User and group names. Node has no lookup API, so they are read from /etc. An account that exists only in a directory
// service is identified by its numeric ID.

import { readFileSync } from 'node:fs'

/** @import { RawName } from '../fs/names.js' */

/** The ID that means no user or group. `chown` treats it as "unchanged". */
export const NO_ID = 2 ** 32 - 1

/**
 * @param {string} path A file of `name:password:number:...` lines. If it is missing, no account has a name.
 * @returns {{ names: Map<number, RawName>, ids: Map<RawName, number> }}
 */
function readAccounts(path) {
  let text = ''
  try {
    text = readFileSync(path, 'latin1')
  } catch {
    // Windows and bare containers have no such file, and a sandbox may hide it.
  }
  // The first line for a name or ID takes precedence, as in the system's lookup.
  const lines = [...text.matchAll(/^([^#:\n]+):[^:\n]*:(\d+):/gm)].reverse()
  return {
    names: new Map(lines.map(([, name, id]) => [Number(id), name])),
    ids: new Map(lines.map(([, name, id]) => [name, Number(id)])),
  }
}

export const readOwners = () => ({ users: readAccounts('/etc/passwd'), groups: readAccounts('/etc/group') })

/**
 * Resolves by local account name first, then by numeric ID. The ID of an unknown name is used only if no local account
 * has that ID, because permissions would otherwise apply to a different account.
 * @param {{ name?: RawName, id?: number }} account
 * @param {ReturnType<typeof readAccounts>} accounts
 * @returns {number | undefined}
 */
export function resolveLocalId({ name, id }, accounts) {
  if (!name) return id
  return accounts.ids.get(name) ?? (id !== undefined && accounts.names.has(id) ? undefined : id)
}

/**
 * As in tar, a locally known owner name takes precedence over the numeric ID.
 * @param {{ uid?: number, gid?: number, user: RawName, group: RawName }} entry
 * @param {ReturnType<typeof readOwners>} owners
 * @returns {[uid: number | undefined, gid: number | undefined]}
 */
export const resolveOwner = ({ uid, gid, user, group }, { users, groups }) => [
  users.ids.get(user) ?? uid,
  groups.ids.get(group) ?? gid,
]
