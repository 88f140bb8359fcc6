import { linkSync, readFileSync, writeFileSync } from 'node:fs'
import t from 'tap'
import { generateKey, generateKeyPair, password } from '../../lib/index.js'
import { createWorkspace } from '../support/cli.js'
import { MINIMAL_ARGON2_COST, createSeededBytes } from '../support/common.js'
import { getDecryptOutcomes, sealWithPadding } from '../support/rekey/setup.js'

t.setTimeout(300_000)
const WRONG_KEY = 'WRONG_KEY'
const plain = createSeededBytes(5000)
const nextKey = generateKey()
const pair = await generateKeyPair()

/** `a.ccr` and `b.ccr` open with the file `key` and any `otherKeys`. The file `nextKey` holds another key. */
async function setUp(t, otherKeys = [], options = {}) {
  const { key, path, run } = createWorkspace(t)
  writeFileSync(path('next'), nextKey.export())
  for (const name of ['a.ccr', 'b.ccr'])
    writeFileSync(path(name), await sealWithPadding(plain, { key: [key, otherKeys], ...options }))
  const tryKeys = (name, keys) => getDecryptOutcomes({ path: path(name), plain }, keys)
  return { key, path, run, tryKeys, rekey: (line, ...extraArgs) => run(['rekey', ...line.split(' '), ...extraArgs]) }
}

t.test('--add, --remove and --to', async (t) => {
  const { key, tryKeys, rekey } = await setUp(t)
  const keys = [key, nextKey, pair.privateKey]
  const ids = await Promise.all(keys.map((key) => key.id()))
  t.match(await rekey('a.ccr -k key --add next --add', pair.publicKey.export()), {
    code: 0,
    stdout: `a.ccr: opens with ${ids.join(', ')}\n`,
  })
  t.match(await rekey(`a.ccr -q -k key --remove key --remove ${ids[2]}`), { code: 0, stdout: /^$/, stderr: /^$/ })
  t.same(await tryKeys('a.ccr', keys), [WRONG_KEY, true, WRONG_KEY])

  const { code, stdout } = await rekey('a.ccr none.ccr b.ccr -k key --to next --json')
  t.equal(code, 3, 'all are tried, and the first failure sets the code')
  t.match(
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
    [
      { input: 'a.ccr', ok: false, code: WRONG_KEY },
      { input: 'none.ccr', ok: false, code: 'NOT_FOUND' },
      { input: 'b.ccr', ok: true, inPlace: true, slots: [{ keyId: ids[1] }] },
    ],
  )
  t.same(await tryKeys('b.ccr', keys), [WRONG_KEY, true, WRONG_KEY])
})

t.test('passwords are changed and removed through files', async (t) => {
  const passwords = ['one', 'two', 'new'].map((text) => password(text, MINIMAL_ARGON2_COST))
  const { key, path, tryKeys, rekey } = await setUp(t, passwords.slice(0, 2))
  for (const name of ['one', 'new']) writeFileSync(path(name), `\ufeff${name}\r\n`)
  const keys = [key, ...passwords]
  t.match(await rekey('a.ccr --password-file one --remove-password-file one --add-password-file new'), { code: 0 })
  t.same(await tryKeys('a.ccr', keys), [true, WRONG_KEY, true, true])
  t.match(await rekey('a.ccr -k key --remove password'), { code: 0 })
  t.same(await tryKeys('a.ccr', keys), [true, WRONG_KEY, WRONG_KEY, WRONG_KEY])
  t.match(await rekey('b.ccr -k key --to-password-file new'), { code: 0, stdout: 'b.ccr: opens with password\n' })
  t.same(await tryKeys('b.ccr', keys), [WRONG_KEY, WRONG_KEY, WRONG_KEY, true])
})

t.test('--reencrypt reports the keys that would lose access', async (t) => {
  const { key, path, tryKeys, rekey } = await setUp(t, pair.publicKey)
  const before = readFileSync(path('a.ccr'))
  t.match(await rekey('a.ccr -k key --reencrypt'), { code: 2, stderr: `lock out ${await pair.publicKey.id()}` })
  t.same(readFileSync(path('a.ccr')), before)
  t.match(await rekey('a.ccr -k key --reencrypt -r', pair.publicKey.export()), { code: 0 })
  t.same(await tryKeys('a.ccr', [key, pair.privateKey]), [true, true])
  t.notSame(readFileSync(path('a.ccr')).subarray(-100), before.subarray(-100))
})

t.test('--reencrypt reports a key of -r that has no slot in any container', async (t) => {
  const { key, path, tryKeys, rekey } = await setUp(t, pair.publicKey)
  const newPair = await generateKeyPair()
  const message = `does not open with ${await newPair.publicKey.id()}, because -r`
  writeFileSync(path('member.pub'), pair.publicKey.export())
  writeFileSync(path('new.pub'), newPair.publicKey.export())
  writeFileSync(path('team.pub'), `${pair.publicKey.export()}\n${newPair.publicKey.export()}\n`)
  for (const inputs of ['a.ccr', '-R .']) {
    const line = `${inputs} -k key --reencrypt`
    t.match(await rekey(`${line} -r member.pub -r new.pub`), { code: 1, stderr: message })
    t.match(await rekey(`${line} -r team.pub`), { code: 0, stderr: message })
  }
  t.same(await tryKeys('a.ccr', [key, pair.privateKey, newPair.privateKey]), [true, true, WRONG_KEY])
  for (const line of [
    'a.ccr -r team.pub --add new.pub',
    'a.ccr b.ccr -r member.pub -r new.pub',
    'a.ccr -r member.pub -r new.pub --remove new.pub',
  ])
    t.match(await rekey(`${line} -k key --reencrypt`), { code: 0, stderr: /^$/ }, line)
})

t.test('--to does not silently remove a key of -r', async (t) => {
  const { path, rekey } = await setUp(t, pair.publicKey)
  const before = readFileSync(path('a.ccr'))
  for (const [line, stderr] of [
    ['a.ccr -k key --to key -r', '-r needs --reencrypt'],
    ['a.ccr -k key --reencrypt --to key -r', 'would lose access'],
  ])
    t.match(await rekey(line, pair.publicKey.export()), { code: 2, stderr })
  t.same(readFileSync(path('a.ccr')), before)
})

t.test('rekey requires the context, and warns about weaker slots and hard links', async (t) => {
  const { publicKey } = await generateKeyPair({ postQuantum: true })
  const { path, run, rekey } = await setUp(t, publicKey, { context: 'row' })
  t.match(await rekey('a.ccr -k key --to next'), { code: 3, stderr: /--context/ })
  linkSync(path('a.ccr'), path('snapshot'))
  const args = ['rekey', 'a.ccr', '-k', 'key', '--context', 'row', '--add', pair.publicKey.export()]
  const { code, stderr } = await run(args, { warns: /CHUNKCRYPT_WEAKER_SLOT/ })
  t.equal(code, 0)
  t.match(stderr, /cancels its post-quantum protection/)
  t.match(stderr, /other hard links, which keep the old keys/)
})

t.test('usage errors change nothing and print no secret', async (t) => {
  const { path, rekey } = await setUp(t)
  const before = readFileSync(path('a.ccr'))
  const invalidCommands = [
    ['a.ccr -k key', 2, /Nothing to change/],
    ['- -k key --to next', 2, /standard input/],
    ['a.ccr -k key --to next --add-password', 2, /cannot be used with/],
    ['a.ccr -k key --remove key --add ', 2, /--add is empty/],
    ['a.ccr -k key --remove key', 2, /no key that opens it/],
    ['a.ccr -k key --remove 0123', 2, /16 hex digits/],
    ['a.ccr -k key --remove 0123456789abcdef', 1, /no slot for "0123456789abcdef"/],
    [`a.ccr -k key --to ${nextKey.export()}`, 2, /Save it in one/],
    ['a.ccr -k key --add-password=hunter2', 2, /unknown option/],
    ['key -k key --to next', 4, /container/],
  ]
  for (const [line, code, stderr] of invalidCommands) {
    const result = await rekey(line)
    t.match(result, { code, stderr }, line.slice(0, 30))
    t.notMatch(result.stderr, new RegExp(`hunter2|${nextKey.export().slice(10)}`))
  }
  t.same(readFileSync(path('a.ccr')), before)
})
