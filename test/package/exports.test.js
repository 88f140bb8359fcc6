// The public interface. A name may leave these lists only with an upgrade step in CHANGELOG.md.
import { readFileSync } from 'node:fs'
import t from 'tap'
import { createFrameOpener, createPool, createVault, encrypt, generateKey, open } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { runCli } from '../support/cli.js'

const splitNames = (text) => [...new Set(text.trim().split(/\s+/))].sort()

const EVERYWHERE = `ChunkcryptError createDecryptStream createEncryptStream createFrameOpener createVault decrypt encrypt
  generateKey generateKeyPair inspect keyService open parseKey password secretKey`
const FILES = `ChunkcryptError CIPHERS MAX_CHUNK_SIZE MIN_CHUNK_SIZE createPool decryptFile encryptFile
  fileMetadata generateKey generateKeyPair inspect open parseKey parseKeys password readKeyFile
  readPasswordFile removeUnfinishedFiles secretKey verify writeKeyFile`
const ENTRIES = {
  '.': `${EVERYWHERE} ${FILES} createUrlSigner nativeStatus rekey`,
  './express': 'multerStorage sendFile serve upload uploadForm',
  './fetch': 'serve upload uploadForm',
  './fastify': 'chunkcrypt default',
  './tus': 'tusHandler tusMiddleware tusStore',
  './archive': 'compareArchive compress extractArchive listArchive packFolders',
  './tree': 'copyTree decryptTree encryptAndRemove importTree inspectTree rekeyTree verifyTree',
  './browser': `${EVERYWHERE} httpStore keepWorkerAlive shareKeys`,
  './service-worker': 'httpStore password serve',
  './stores/file': 'fileStore',
  './stores/memory': 'memoryStore',
  './stores/gridfs': 'gridfsStore',
  './stores/postgres': 'postgresStore',
  './stores/s3': 's3Store',
  './stores/http': 'httpStore',
  './stores/address': 'isAddress openAddress openPrefix',
}

const COMMON = '--threads -f --force -q --quiet --json -h --help'
const READING = `${COMMON} -k --key -r --recipient -p --password --password-file --key-password-file --context
  --retry-for --timeout --limit-rate`
const WRITING = `${READING} --cipher --chunk-size`
const TREES = `${READING} -R --recursive --bind-ids`
const formatSlotFlags = (verb) => `--${verb} --${verb}-password --${verb}-password-file`
const COMMANDS = {
  keygen: `${COMMON} -o --output --pair --post-quantum --protect --key-password-file`,
  encrypt: `${WRITING} --sign -o --output --exec --remove-source --fail-if-empty --compress --zstd --level --exclude --exclude-from
    --one-file-system --keep-going --keep-paths --allow-changed --exclude-caches --ignore-file --no-xattrs --no-fail-if-empty --single-writer`,
  decrypt: `${TREES} --signer -o --output --range --salvage --exec --allow-changed`,
  verify: `${TREES} --signer --max-age --allow-changed`,
  inspect: `${TREES} --signer --fail-if-key`,
  rekey: `${TREES} --sign --signer ${['add', 'remove', 'to'].map(formatSlotFlags).join(' ')} --reencrypt --single-writer --drop-unreadable-attributes`,
  list: `${READING} --signer -l --long --include --exclude`,
  extract: `${READING} --signer -C --directory -O --to-stdout --same-owner --salvage --include --exclude --no-xattrs
    --allow-changed`,
  compare: `${READING} --signer -C --directory --include --exclude --no-xattrs --allow-changed`,
  import: `${WRITING} --sign --signer --bind-ids --prefix --single-writer --drop-unreadable-attributes`,
  serve: `${READING} --signer --port --host --bind-ids --dotfiles --ignore-ids`,
  sweep: '--older-than -q --quiet --json -h --help --retry-for --timeout --limit-rate',
  completion: '-h --help',
}

/** The flags that a command accepts but cannot use, which its help omits. */
const HIDDEN_FLAGS = {
  keygen: '--threads',
  decrypt: '-r --recipient',
  verify: '-r --recipient -f --force',
  inspect: '--threads -f --force',
  rekey: '-f --force',
  list: '-r --recipient -f --force',
  extract: '-r --recipient',
  compare: '-r --recipient -f --force',
  serve: '-r --recipient',
}

t.test('entry points', async (t) => {
  const { exports } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  t.same(Object.keys(exports).sort(), [...Object.keys(ENTRIES), './argon2-worker', './package.json'].sort())
  for (const [entry, expected] of Object.entries(ENTRIES)) {
    t.same(Object.keys(await import(`chunkcrypt${entry.slice(1)}`)), splitNames(expected), entry)
  }
})

t.test('members of the objects that callers get', async (t) => {
  function listMembers(object) {
    const prototype = Object.getPrototypeOf(object)
    const inherited = prototype === Object.prototype ? [] : Object.getOwnPropertyNames(prototype)
    return [...Object.keys(object), ...inherited].filter((name) => name !== 'constructor').sort()
  }
  const key = generateKey()
  const container = await encrypt('a', { key })
  const objects = [
    [key, 'destroy export id publicKey toString type'],
    [createPool(), 'close completed ready threads workers'],
    [await open(container, { key }), 'chunkSize close createReadStream etag metadata modified pieces read size'],
    [
      createVault({ store: memoryStore(), key }),
      'copy createReadStream exists forget get idle inspect list move open openRange put rekey remove removeAll stat sweep update verify',
    ],
    [await createFrameOpener(container, { key }), 'chunkSize close frameSize headerSize metadata open'],
  ]
  for (const [object, expected] of objects) t.same(listMembers(object), splitNames(expected))
})

t.test('commands and flags', async (t) => {
  const { stdout } = await runCli(['--help'])
  const listed = [
    ...stdout
      .split('Commands:')[1]
      .split('Start with')[0]
      .matchAll(/^ {2}(\w+)/gm),
  ]
  t.same(
    listed.map((match) => match[1]),
    [...Object.keys(COMMANDS), 'help'],
  )
  for (const [command, expected] of Object.entries(COMMANDS)) {
    const { stdout } = await runCli([command, '--help'])
    const flags = [...stdout.matchAll(/^ {2}(?:(-\w), )?(--[\w-]+)/gm)].flatMap((match) => match.slice(1))
    if (command in HIDDEN_FLAGS) {
      const hiddenFlags = splitNames(HIDDEN_FLAGS[command])
      // An error names the first unknown flag.
      const args = [command, ...hiddenFlags.flatMap((flag) => [flag, '1']), '--other']
      t.match(await runCli(args), { code: 2, stderr: /'--other'/ })
      flags.push(...hiddenFlags)
    }
    t.same(flags.filter(Boolean).sort(), splitNames(expected), command)
  }
})
