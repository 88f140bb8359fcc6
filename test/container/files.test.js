import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createPool, decrypt, decryptFile, encrypt, encryptFile, generateKey, open } from '../../lib/index.js'
import { startProcess } from '../support/cli.js'
import { CIPHERS, flipBit, MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { ROOT } from '../support/suite.js'

const key = generateKey()
const pool = createPool({ threads: 2 })
t.beforeEach(() => pool.ready())
t.teardown(() => pool.close())

function createDirectoryWithFiles(t, files) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  for (const [name, bytes] of Object.entries(files)) fs.writeFileSync(path(name), bytes)
  return { path, names: () => fs.readdirSync(directory).sort(), read: (name) => fs.readFileSync(path(name)) }
}

t.test('sizes around chunk and batch boundaries', async (t) => {
  const sizes = [0, 1, 65536, MiB / 2, MiB / 2 + 1, MiB - 1, MiB, 2 * MiB, 5 * MiB + 7]
  for (const [index, size] of sizes.entries()) {
    for (const chunkSize of [65536, 1000, 2 * MiB]) {
      const data = createSeededBytes(size)
      const { path, read } = createDirectoryWithFiles(t, { a: data })
      const progress = []
      const options = { key, pool, chunkSize, cipher: CIPHERS[index % 3], onProgress: (step) => progress.push(step) }
      t.same(await encryptFile(path('a'), path('b'), options), { size })
      if (size > 0) t.same(progress.at(-1), { done: size, total: size })
      assertSameBytes(t, await decrypt(read('b'), { key }), data)
      t.same(await decryptFile(path('b'), path('c'), { key, pool }), { size, metadata: {} })
      assertSameBytes(t, read('c'), data)
    }
  }
  t.ok(pool.completed > 0)
})

t.test('a failure keeps the old output and leaves no temporary files', async (t) => {
  for (const size of [100_000, 4 * MiB]) {
    const container = await encrypt(createSeededBytes(size), { key })
    const truncated = container.subarray(0, container.length - (size % 65536) - 16)
    const files = {
      good: container,
      middle: flipBit(container, 50_000),
      end: flipBit(container, -1),
      truncated,
      out: 'old',
    }
    const { path, names, read } = createDirectoryWithFiles(t, files)
    const tryDecrypt = (name, options) => decryptFile(path(name), path('out'), { key, pool, ...options })
    const controller = new AbortController()
    await t.rejects(tryDecrypt('good', { key: generateKey() }), { code: 'WRONG_KEY' })
    await t.rejects(tryDecrypt('middle'), { code: 'CHUNK_DAMAGED', index: 0 })
    await t.rejects(tryDecrypt('end'), { code: 'END_DAMAGED' })
    await t.rejects(tryDecrypt('truncated'), { code: 'TRUNCATED' })
    await t.rejects(tryDecrypt('missing'), { code: 'NOT_FOUND' })
    await t.rejects(tryDecrypt('good', { overwrite: false }), { code: 'EXISTS' })
    await t.rejects(tryDecrypt('good', { signal: controller.signal, onProgress: () => controller.abort() }), {
      name: 'AbortError',
    })
    await t.rejects(tryDecrypt('good', { onProgress: () => JSON.parse('') }), SyntaxError)
    t.same([names(), String(read('out'))], [Object.keys(files).sort(), 'old'])
  }
})

t.test('an input that changes while it is read is an error', async (t) => {
  const changes = {
    grows: (path) => fs.appendFileSync(path, 'more'),
    shrinks: (path) => fs.truncateSync(path, 10),
    'is rewritten': (path) => fs.writeFileSync(path, 'new', { flag: 'r+' }),
  }
  for (const [name, change] of Object.entries(changes)) {
    for (const size of [100_000, 12 * MiB]) {
      const { path, names } = createDirectoryWithFiles(t, { a: createSeededBytes(size) })
      fs.utimesSync(path('a'), 1, 1)
      let changed = false
      const onProgress = () => void (changed ||= !change(path('a')))
      await t.rejects(encryptFile(path('a'), path('b'), { key, pool, onProgress }), { code: 'CHANGED' }, name)
      t.same(names(), ['a'])
    }
  }
})

t.test('an output that aliases the input is rejected', async (t) => {
  const { path, read } = createDirectoryWithFiles(t, { a: 'original' })
  fs.linkSync(path('a'), path('hard'))
  fs.symlinkSync('a', path('soft'))
  for (const name of ['a', 'hard', 'soft'])
    await t.rejects(encryptFile(path('a'), path(name), { key }), { code: 'SAME_FILE' })
  t.equal(String(read('a')), 'original')
})

t.test('an output has mode 600 until it is complete, and is written through a symlink', async (t) => {
  const { path, names, read } = createDirectoryWithFiles(t, { a: createSeededBytes(2 * MiB) })
  fs.chmodSync(path('a'), 0o644)
  fs.symlinkSync('target', path('link'))
  const observedModes = new Set()
  const getMode = (name) => (fs.statSync(path(name)).mode & 0o777).toString(8)
  const onProgress = () =>
    names().forEach((name) => name !== 'link' && name !== 'a' && observedModes.add(`${name[0]}${getMode(name)}`))
  await encryptFile(path('a'), path('link'), { key, onProgress })
  t.same([...observedModes], ['.600'])
  await decryptFile(path('target'), path('back'), { key })
  t.same([fs.readlinkSync(path('link')), getMode('target'), getMode('back')], ['target', '644', '600'])
  assertSameBytes(t, read('back'), read('a'))
})

t.test('pipes, devices and directories', async (t) => {
  const { path, read } = createDirectoryWithFiles(t, {})
  const data = createSeededBytes(3 * MiB)
  execFileSync('mkfifo', [path('pipe')])
  await Promise.all([fs.promises.writeFile(path('pipe'), data), encryptFile(path('pipe'), path('a'), { key })])
  const [decrypted] = await Promise.all([
    fs.promises.readFile(path('pipe')),
    decryptFile(path('a'), path('pipe'), { key }),
  ])
  assertSameBytes(t, decrypted, data)
  t.ok(fs.statSync(path('pipe')).isFIFO(), 'a pipe is written to, not replaced')
  await t.rejects(open(path('pipe'), { key }), /not a regular file/)
  await t.rejects(encryptFile(path('.'), path('b'), { key }), /is a directory/)
  await t.rejects(encryptFile(path('a'), path('.'), { key }), /is a directory/)
  await t.rejects(encryptFile(path('a'), path('no/b'), { key }), {
    code: 'IO_FAILED',
    message: /no such file or directory/,
  })
  if (process.platform !== 'linux') return
  await encryptFile('/proc/version', path('proc'), { key })
  assertSameBytes(
    t,
    await decrypt(read('proc'), { key }),
    fs.readFileSync('/proc/version'),
    'a file that reports a size of 0',
  )
})

t.test(
  'the descriptor of a named pipe accepts a new input after a success, and no retry after a failure',
  async (t) => {
    const { path } = createDirectoryWithFiles(t, {})
    execFileSync('mkfifo', [path('pipe')])
    const fd = fs.openSync(path('pipe'), fs.constants.O_RDONLY | fs.constants.O_NONBLOCK)
    t.teardown(() => fs.closeSync(fd))
    for (const text of ['first', 'second']) {
      fs.writeFileSync(path('pipe'), text)
      t.same(await encryptFile({ fd }, path('a'), { key }), { size: text.length })
    }
    fs.writeFileSync(path('pipe'), 'third')
    const onProgress = () => {
      throw new Error('The listener failed')
    }
    await t.rejects(encryptFile({ fd }, path('b'), { key, onProgress }), /The listener failed/)
    await t.rejects(encryptFile({ fd }, path('b'), { key }), { code: 'BODY_CONSUMED' })
    t.notOk(fs.existsSync(path('b')))
  },
)

t.test('a FileHandle receives all output, from its current position', async (t) => {
  const data = createSeededBytes(2 * MiB + 5)
  const { path, read } = createDirectoryWithFiles(t, { a: await encrypt(data, { key }) })
  const handle = await fs.promises.open(path('b'), 'w')
  await handle.write('start')
  await decryptFile(path('a'), handle, { key }).finally(() => handle.close())
  assertSameBytes(t, read('b'), Buffer.concat([Buffer.from('start'), data]))
})

t.test('a short write of the last buffer to a FileHandle fails the job', async (t) => {
  const script = `
    import fs from 'node:fs/promises'
    import { decryptFile, encrypt, generateKey } from 'chunkcrypt'
    const key = generateKey()
    const handle = await fs.open(process.argv[1], 'w')
    console.log(await decryptFile(await encrypt(Buffer.alloc(3000), { key }), handle, { key }).catch(({ code }) => code))
    await handle.close()`
  const command = 'ulimit -f 1 && exec "$0" --input-type=module -e "$1" "$2"'
  const args = ['-c', command, process.execPath, script, join(createTempDirectory(t), 'out')]
  t.equal((await startProcess('sh', args, { cwd: ROOT }).done).stdout, 'EFBIG\n')
})

t.test('an open file stays readable after unlink, and close rejects its reads', async (t) => {
  const data = createSeededBytes(3 * MiB)
  const { path } = createDirectoryWithFiles(t, { a: await encrypt(data, { key }) })
  const file = await open(path('a'), { key })
  fs.rmSync(path('a'))
  const parts = await Promise.all(
    [0, 1, 2].map((index) => file.read({ start: index * MiB, end: (index + 1) * MiB - 1 })),
  )
  assertSameBytes(t, Buffer.concat(parts), data)
  const paused = file.createReadStream()[Symbol.asyncIterator]()
  await paused.next()
  await file.close()
  await file.close()
  await t.rejects(async () => {
    while (!(await paused.next()).done);
  }, /closed/)
  await t.rejects(file.read(), /closed/)
})
