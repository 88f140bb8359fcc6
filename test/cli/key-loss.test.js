// No command makes a key unrecoverable, or reports a revocation that did not happen.

import fs from 'node:fs'
import t from 'tap'
import { protectKeyText } from '../../lib/container/protected-key.js'
import { encrypt, generateKeyPair, password } from '../../lib/index.js'
import { createWorkspace } from '../support/cli.js'
import { MINIMAL_ARGON2_COST } from '../support/common.js'

const { privateKey, publicKey } = await generateKeyPair()

t.test('a rekey keeps the last password of a protected key file', async (t) => {
  const { run, path } = createWorkspace(t)
  const keyFile = Buffer.from(await protectKeyText(privateKey.export(), password('secret', MINIMAL_ARGON2_COST)))
  fs.mkdirSync(path('tree'))
  fs.writeFileSync(path('tree/private.key'), keyFile)
  fs.writeFileSync(path('password'), 'secret')
  for (const inputArgs of [['tree/private.key'], ['-R', 'tree']]) {
    const result = await run(['rekey', ...inputArgs, '--password-file', 'password', '--to', publicKey.export()])
    t.match(result, { code: 2, stderr: /must keep a password/ })
    t.ok(fs.readFileSync(path('tree/private.key')).equals(keyFile))
  }
})

t.test('a container does not replace the private key of its recipient', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('private.key'), privateKey.export())
  const result = await run(['encrypt', '-r', publicKey.export(), '-f', '-o', 'private.key'], { input: 'data' })
  t.match(result, { code: 2, stderr: /is a key file/ })
  t.equal(fs.readFileSync(path('private.key'), 'utf8'), privateKey.export())
})

t.test('a --remove that --add cancels is refused, and overlapping lists are accepted', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const other = await generateKeyPair()
  fs.writeFileSync(path('a.ccr'), await encrypt('data', { key: [key, publicKey, other.publicKey] }))
  fs.writeFileSync(path('team.pub'), `${publicKey.export()}\n${other.publicKey.export()}\n`)
  const runRekey = (add, remove) => run(['rekey', 'a.ccr', '-k', 'key', '--add', add, '--remove', remove])
  t.match(await runRekey('team.pub', publicKey.export()), { code: 2, stderr: /--remove would have no effect/ })
  t.match(await runRekey(publicKey.export(), 'team.pub'), { code: 0 })
})
