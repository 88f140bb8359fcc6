import t from 'tap'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import {
  collectBuffer,
  extractToBuffer,
  createMeteredSource,
  generateFiles,
  listArchivePaths,
  createCompressibleBytes,
  encryptWithTestKey,
} from './support.js'
import { generateTar } from './generate-tar.js'

t.setTimeout(300_000)

for (const gzip of [undefined, { level: 1 }]) {
  const kind = gzip ? 'compressed' : 'plain'
  t.test(`listing or extracting one of 30,000 files takes at most 10 requests (${kind})`, async (t) => {
    const text = createCompressibleBytes(MiB)
    const files = generateFiles(30_000, (index) => text.subarray(index * 31, index * 31 + 2500 + (index % 700)))
    // Adjacent files overlap, so each gets a unique suffix.
    const uniqueBytes = createSeededBytes(30_000 * 800)
    Object.keys(files).forEach(
      (name, index) =>
        (files[name] = Buffer.concat([
          files[name].subarray(800),
          uniqueBytes.subarray(index * 800, index * 800 + 800),
        ])),
    )
    const plaintext = await collectBuffer(generateTar(files, gzip))
    const { source, usage } = await createMeteredSource(plaintext)
    const names = Object.keys(files)
    const jobs = [async () => t.ok((await listArchivePaths(source)).join() === names.join(), 'listed')]
    for (const name of [0, 16_383, 16_384, 29_998, 29_999].map((index) => names[index])) {
      jobs.push(async () => assertSameBytes(t, await extractToBuffer(source, { paths: [name] }), files[name]))
    }
    for (const job of jobs) {
      Object.assign(usage, { requests: 0, bytes: 0 })
      await job()
      t.ok(
        usage.requests <= 10 && usage.bytes < plaintext.length * 0.05,
        `${JSON.stringify(usage)} of ${plaintext.length}`,
      )
    }
  })

  t.test(`files on either side of a huge one are found without reading it (${kind})`, async (t) => {
    const files = {
      a: createSeededBytes(10),
      b: createSeededBytes(8 * MiB),
      c: createSeededBytes(600_000, 1),
      d: createSeededBytes(8 * MiB, 2),
      e: createSeededBytes(1),
      f: createSeededBytes(8 * MiB, 3),
    }
    const { source, usage } = await createMeteredSource(await collectBuffer(generateTar(files, gzip)))
    assertSameBytes(
      t,
      await extractToBuffer(source, { paths: ['a', 'c', 'e'] }),
      Buffer.concat([files.a, files.c, files.e]),
    )
    t.ok(usage.bytes < 4 * MiB, `${usage.bytes} bytes`)
    assertSameBytes(t, await extractToBuffer(source, { paths: ['f', 'b'] }), Buffer.concat([files.b, files.f]))
  })
}

t.test('long names with a common prefix are split into pages within the reader limits', async (t) => {
  const names = Array.from({ length: 9000 }, (_, index) => `${'directory/'.repeat(1200)}${index}`)
  const container = await encryptWithTestKey(
    await collectBuffer(generateTar(Object.fromEntries(names.map((name) => [name, Buffer.alloc(0)])))),
  )
  const listed = await listArchivePaths(container, { onWarning: t.fail })
  t.ok(listed.length === names.length && listed.every((name, index) => name === names[index]))
})
