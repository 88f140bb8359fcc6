import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import * as fc from 'fast-check'
import t from 'tap'
import { encodeKey } from '../../lib/keys/random-keys.js'
import { ChunkcryptError, encrypt, parseKey, readKeyFile, secretKey } from '../../lib/index.js'
import { matchArgumentError, createSeededBytes, createTempDirectory } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'

t.setTimeout(600_000)
const FUZZ = getFuzzSettings(500)
const SECRET = secretKey(createSeededBytes(32)).export()
const HEX = createSeededBytes(32).toString('hex')
const PRIVATE = ['ccpriv', 'ccprivpq'].map((prefix) => encodeKey(prefix, createSeededBytes(32, prefix)).toUpperCase())
const PUBLIC = await Promise.all(PRIVATE.map(async (text) => (await parseKey(text).publicKey()).export()))
const KEYS = [SECRET, ...PRIVATE, ...PUBLIC]
const path = join(createTempDirectory(t), 'a.key')

const readKeyContent = async (content) => (
  writeFileSync(path, content),
  (await readKeyFile(path)).map((key) => key.export())
)
const encodeUtf16 = (text) => Buffer.from(text, 'utf16le')
const wrapText = (text, width, end) => text.replace(new RegExp(`.{${width}}`, 'g'), `$&${end}`)

/** Returns whether any printable form of `error` contains 12 consecutive characters of `text`. */
function leaksText(error, text) {
  const printed = `${inspect(error, { depth: null })}${JSON.stringify(error)}`.toLowerCase()
  return (text.toLowerCase().match(/\w{12}/g) ?? []).some((part) => printed.includes(part))
}

const ENCODINGS = {
  bare: (key) => key,
  'CRLF and comments': (key) => `# mine\r\n\r\n  ${key}  # note\r\n\r\n`,
  'a final CR, and Ctrl-Z': (key) => `${key}\r\x1a`,
  'a byte order mark': (key) => `\ufeff${key}\n`,
  'UTF-16 from PowerShell': (key) => encodeUtf16(`\ufeff${key}\r\n`),
  'UTF-16 with no mark': (key) => encodeUtf16(`${key}\r\n`),
  'big-endian UTF-16': (key) => encodeUtf16(`\ufeff${key}`).swap16(),
  'a comment in Latin-1': (key) => Buffer.from(`# Schlüssel\n${key}`, 'latin1'),
  'the other letter case': (key) => (key === key.toLowerCase() ? key.toUpperCase() : key.toLowerCase()),
  'a capital from a phone': (key) => `C${key.slice(1).toLowerCase()}`,
  quoted: (key) => `“${key}”,`,
  'a line of .env': (key) => `export CHUNKCRYPT_KEY="${key}"`,
  'a line of PowerShell': (key) => `$env:CHUNKCRYPT_KEY = '${key}';`,
  'a line of YAML': (key) => `  CHUNKCRYPT_KEY: ${key}`,
  labelled: (key) => `Public key: ${key}`,
  'invisible characters': (key) => `\u00a0${wrapText(key, 20, '\u200b')}\u00ad`,
  'in groups': (key) => wrapText(key, 4, ' '),
  'wrapped and quoted by mail': (key) => `> ${wrapText(key, 50, '\r\n> ')}`,
}

t.test('key parsing tolerates encoding and copy-and-paste artifacts', async (t) => {
  for (const [name, encode] of Object.entries(ENCODINGS)) {
    for (const key of KEYS) t.same(await readKeyContent(encode(key)), [key], name)
  }
  for (const text of [HEX, HEX.toUpperCase(), `0x${HEX}`, wrapText(HEX, 2, ' ')])
    t.same(await readKeyContent(text), [SECRET])
  t.same(await readKeyContent(KEYS.map((key) => wrapText(key, 40, '\n')).join('\n')), KEYS, 'several wrapped keys')
  const hexWithoutDigitOne = 'ac'.repeat(32)
  t.same(
    await readKeyContent(`${wrapText(SECRET, 40, '\n')}\n${hexWithoutDigitOne}`),
    [SECRET, parseKey(hexWithoutDigitOne).export()],
    'hex after one',
  )
})

t.test('an invalid key is diagnosed without leaking its text', async (t) => {
  const body = createSeededBytes(60, 1).toString('base64url').replace(/[_-]/g, 'x')
  const invalidInputs = [
    [SECRET.slice(0, -1), /mistyped or truncated/],
    [SECRET.slice(1), /mistyped or truncated/],
    [SECRET.slice('CCKEY1'.length), /not a key/],
    [PUBLIC[1].slice(0, 1000), /mistyped or truncated/],
    [encodeKey('cckey', createSeededBytes(31)), /mistyped or truncated/],
    [`${SECRET},${PRIVATE[0]}`, /several keys on one line/],
    [`${SECRET}\n\n${PRIVATE[0]}x`, /line 3, is mistyped/],
    [`AGE-SECRET-KEY-1${body}`, /mistyped or truncated/],
    [encodeKey('age', createSeededBytes(32)), /mistyped or truncated/],
    [`ssh-ed25519 ${body} me@host`, /SSH key/],
    [`-----BEGIN RSA PRIVATE KEY-----\n${body}`, /PEM/],
    [HEX.slice(0, 16), /key id/],
    [HEX.slice(1), /exactly 64 digits/],
    [createSeededBytes(32).toString('base64'), /base64/],
    ['./secret.key', /looks like a path/],
    ['correcthorsebattery', /If it is a password/],
    ['# nothing\n', /holds no key/],
    [await encrypt('', { key: SECRET }), /encrypted file/],
    [createSeededBytes(32), /raw bytes/],
    [Buffer.alloc(2 ** 20 + 1, 'q'), /over 1 MiB/],
  ]
  for (const [content, message] of invalidInputs) {
    const error = await readKeyContent(content).catch((error) => error)
    t.match(error, { code: 'INVALID_KEY', message }, String(message))
    t.notOk(leaksText(error, String(content).slice(0, 2000)))
  }
  for (const text of [SECRET, ` ${HEX}\n`, HEX.slice(1), ...PRIVATE]) {
    const error = await readKeyFile(text).catch((error) => error)
    t.same([error.code, leaksText(error, text)], ['INVALID_KEY', false], 'a key in place of a path')
  }
  t.throws(() => parseKey(`${SECRET}\n${HEX}`), /holds 2 keys/)
  t.throws(() => parseKey(createSeededBytes(32)), matchArgumentError('must be'))
  await t.rejects(readKeyFile(`${path}.none`), { code: 'NOT_FOUND' })
})

t.test('a mutated key parses to the same key, or throws without leaking its text', async (t) => {
  const inserted = fc.oneof(fc.string({ maxLength: 2 }), fc.string({ unit: 'binary', maxLength: 1 }), fc.constant('\n'))
  const edit = fc.record({ offset: fc.nat(), deleteCount: fc.nat(2), inserted })
  const outcomes = new Set()
  const property = fc.property(fc.constantFrom(...KEYS), fc.array(edit, { maxLength: 3 }), (key, edits) => {
    let text = key
    for (const { offset, deleteCount, inserted } of edits) {
      text = text.slice(0, offset % text.length) + inserted + text.slice((offset % text.length) + deleteCount)
    }
    try {
      return parseKey(text).export() === key && Boolean(outcomes.add('same'))
    } catch (error) {
      outcomes.add('refused')
      return error instanceof ChunkcryptError && error.code === 'INVALID_KEY' && !leaksText(error, key)
    }
  })
  await fc.assert(property, FUZZ)
  t.equal(outcomes.size, 2)
})

t.test('arbitrary bytes in a key file are rejected with INVALID_KEY', async (t) => {
  const segment = fc.oneof(
    fc.uint8Array(),
    fc.constantFrom('cckey1', 'ccpub1', '\n', '#', '\ufeff', '\0', 'q'.repeat(58)),
  )
  const property = fc.asyncProperty(fc.array(segment), async (segments) => {
    const error = await readKeyContent(Buffer.concat(segments.map((segment) => Buffer.from(segment)))).catch(
      (error) => error,
    )
    return error.code === 'INVALID_KEY'
  })
  await t.resolves(fc.assert(property, FUZZ))
})
