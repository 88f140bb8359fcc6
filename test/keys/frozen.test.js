import { readFileSync } from 'node:fs'
import t from 'tap'
import { decrypt, encrypt, open, readKeyFile } from '../../lib/index.js'
import { runCli } from '../support/cli.js'
import { getFixturePath } from '../support/fixtures.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { getExpectedErrorCode, createPatternBytes } from '../support/vectors.js'

t.setTimeout(600_000)

for (const vector of JSON.parse(readFileSync(getFixturePath('vectors-v1-keys.json'), 'utf8')).vectors) {
  t.test(vector.name, async (t) => {
    const { service, context } = vector
    const key =
      vector.key ?? createLocalKeyService({ name: service.name, master: Buffer.from(service.master, 'hex') }).key
    for (const read of [decrypt, async (...args) => (await open(...args)).read()]) {
      const result = await read(Buffer.from(vector.container, 'base64'), { key, context }).catch(({ code }) => code)
      t.same(result, getExpectedErrorCode(vector) ?? createPatternBytes(vector.size))
    }
  })
}

t.test('the frozen key files open their containers', async (t) => {
  for (const name of ['secret', 'hex', 'x25519', 'xwing']) {
    const key = await readKeyFile(getFixturePath(`keys/${name}.key`))
    t.equal(String(await decrypt(readFileSync(getFixturePath(`keys/${name}.ccr`)), { key })), `Opened by ${name}.\n`)
    if (name === 'hex') continue
    t.match(readFileSync(getFixturePath(`keys/${name}.key`), 'utf8'), `# key id: ${await key[0].id()}`)
    if (name === 'secret') continue
    const recipients = await readKeyFile(getFixturePath(`keys/${name}.pub`))
    t.equal(String(await decrypt(await encrypt('new', { key: recipients }), { key })), 'new')
  }
  const args = [
    'decrypt',
    getFixturePath('keys/password.ccr'),
    '-o',
    '-',
    '--password-file',
    getFixturePath('keys/password.txt'),
  ]
  t.match(await runCli(args), { code: 0, stdout: 'Opened by password.\n' })
})
