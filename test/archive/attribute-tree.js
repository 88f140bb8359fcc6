// A tree with ACLs, extended attributes, holes, a named pipe and devices, which system tools create and inspect.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import { snapshotTree } from '../support/backups.js'
import { MiB } from '../support/common.js'

export const IS_ROOT = process.getuid() === 0
export const env = { ...process.env, LC_ALL: 'C.UTF-8' }
export const runShell = (script, cwd) =>
  execFileSync('bash', ['-ec', script], { cwd, env, maxBuffer: 2 ** 28, stdio: 'pipe' })

const UNPRIVILEGED_SETUP = String.raw`
  mkdir -p t/team/below && cd t
  echo secret > shared && chmod 600 shared && setfacl -m u:nobody:rw shared && ln shared shared-too
  echo denied > denied && chmod 644 denied && setfacl -m u:nobody:-,g:4002:r denied
  echo masked > masked && chmod 660 masked && setfacl -m u:4001:rwx,m:r masked
  echo earlier > team/earlier && chmod 640 team/earlier
  setfacl -m g:daemon:rwx,d:g:daemon:rwx team && echo later > team/later
  setfacl -m d:u::rwx,d:g::-,d:o::- team/below
  echo noted > noted
  setfattr -n user.text -v héllo noted && setfattr -n user.binary -v 0x000aff3d00 noted && setfattr -n user.empty noted
  setfattr -n 'user.with space é' -v 1 noted && setfattr -n user.directory -v 1 team && chmod 444 noted
  truncate -s 20M all-hole
  for at in 0 5 11; do echo data | dd of=holes bs=1M seek=$at conv=notrunc status=none; done
  cp --sparse=always holes final-hole && truncate -s 16M final-hole && setfattr -n user.sparse -v 1 final-hole
  echo end | dd of=$(printf 'long-%.0s' {1..30})é bs=1M seek=9 status=none
  mkfifo -m 640 pipe && setfacl -m u:nobody:w pipe
  ln -s noted link
`
// Linux keeps the major number 240 for local experiments. Nothing opens these devices.
const ROOT_SETUP = `
  echo tool > tool && chown 4001:4002 tool && chmod 755 tool && setcap cap_net_bind_service=ep tool
  setfattr -n trusted.note -v 1 tool && setfattr -h -n trusted.note -v 2 link
  mknod -m 620 character c 240 70000 && mknod -m 660 block b 240 1 && chown 4001 block
`

/** Returns the state of the tree `t` in `directory`, as reported by system tools. */
export function inspectTree(directory) {
  const runOnEachFile = (command) => String(runShell(`find t -print0 | sort -z | xargs -0 ${command}`, directory))
  const sparse = fs.readdirSync(join(directory, 't')).filter((name) => {
    const { size, blocks } = fs.lstatSync(join(directory, 't', name))
    return size > MiB && blocks * 512 < MiB
  })
  return {
    files: snapshotTree(join(directory, 't')),
    owners: runOnEachFile('stat -c "%n %F %u:%g %t,%T"'),
    acls: runOnEachFile('getfacl -nP'),
    xattrs: runOnEachFile(String.raw`getfattr -hd -e hex -m '^(user\.|trusted\.|security\.capability)'`),
    sparse,
  }
}

/** Creates the tree `t` in `directory`. */
export const writeAttributeTree = (directory) => runShell(UNPRIVILEGED_SETUP + (IS_ROOT ? ROOT_SETUP : ''), directory)
