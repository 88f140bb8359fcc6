import fs from 'node:fs'
import t from 'tap'
import { encrypt, parseKey } from '../../lib/index.js'
import { createWorkspace } from '../support/cli.js'
import { readKeyFixture } from '../support/fixtures.js'

/** From `ssh-keygen -lf ssh.pub`. */
const FINGERPRINT = 'SHA256:fF2+YCC7BG3Y3R81z4lmVNOjOlQMvk+H/o/NiwUEmS4'

t.test('inspect -r names each slot by its public key', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const sshKey = readKeyFixture('foreign-keys/ssh.pub').split(' ').slice(0, 2).join(' ')
  const [sshId, ageKey] = [await parseKey(sshKey).id(), readKeyFixture('foreign-keys/age.pub')]
  fs.writeFileSync(
    path('team.pub'),
    `no-pty ${sshKey} Zoë \x1b[2J\r\n${ageKey}\r\n${readKeyFixture('foreign-keys/ssh-zero.pub')}\r\n`,
  )
  fs.mkdirSync(path('tree'))
  fs.writeFileSync(
    path('tree/a.ccr'),
    await encrypt('', { key: [sshKey, ageKey, readKeyFixture('foreign-keys/ssh-locked.pub'), key] }),
  )
  const [text, json, tree] = await Promise.all(
    [['tree/a.ccr'], ['tree/a.ccr', '--json', '-k', 'key'], ['-R', 'tree']].map((args) =>
      run(['inspect', ...args, '-r', 'team.pub']),
    ),
  )
  const rows = text.stdout.match(/(?<=^ {2}key +)\S.*/gm)
  t.equal(rows[0], `${sshId} (X25519 pair) ${FINGERPRINT} Zoë \\u001b[2J`)
  t.match(rows.slice(1), [/pair\) ccpub1\w{58}$/, /pair\)$/, /key\)$/])
  t.match(JSON.parse(json.stdout), {
    authenticated: true,
    slots: [{ fingerprint: FINGERPRINT, comment: 'Zoë \x1b[2J' }],
  })
  t.match(tree, { code: 0, stdout: `opens with ${sshId} ${FINGERPRINT} Zoë` })
})
