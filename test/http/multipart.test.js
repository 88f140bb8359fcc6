/** The form parser, on bodies that are split and truncated at arbitrary offsets. */

import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { acquireBody } from '../../lib/http/body.js'
import { parseMultipart } from '../../lib/http/multipart.js'
import { createFormRequest } from '../adapters/express/support.js'
import { getFuzzSettings } from '../support/seeded.js'

const createFormBody = (contents) => createFormRequest(...contents.map((text) => ['f', 'a', text])).body

function* splitBytes(bytes, lengths) {
  for (let offset = 0, index = 0; offset < bytes.length; index++)
    yield bytes.subarray(offset, (offset += lengths[index % lengths.length]))
}

/** Appends the content of each part that ends without an error to `contents`. */
async function readContents(buffers, contents = []) {
  for await (const { content } of parseMultipart(acquireBody(buffers), 'edge'))
    contents.push(String(Buffer.concat(await Array.fromAsync(content))))
  return contents
}

t.test('the parts do not depend on how the body is split', async (t) => {
  const anyContent = fc
    .string({ unit: fc.constantFrom('\r', '\n', '\r\n', '-', '\r\n--', '\r\n--edg', 'edge', 'x'), maxLength: 8 })
    .filter((text) => !text.includes('--edge'))
  const property = fc.asyncProperty(
    fc.array(anyContent, { maxLength: 4 }),
    fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 300 })), { minLength: 1 }),
    fc.constantFrom('', '\r\n', 'preamble\r\n'),
    fc.constantFrom('', '\n', '\r', '\r\n', 'epilogue', '\r\nepilogue', '\r\n\r\n--edg\r\n'),
    async (contents, lengths, preamble, epilogue) => {
      const body = Buffer.from(preamble + String(createFormBody(contents)).trimEnd() + epilogue)
      assert.deepEqual(await readContents(splitBytes(body, lengths)), contents)
    },
  )
  await t.resolves(fc.assert(property, { ...getFuzzSettings(300), includeErrorInReport: true }))
})

t.test('a body that is truncated at any offset is rejected, and no partial part ends normally', async (t) => {
  const expected = ['first\r\n--', '', 'last']
  const body = createFormBody(expected).subarray(0, -'\r\n'.length)
  for (const lengths of [[1], [7], [body.length]]) {
    for (let length = 0; length < body.length; length++) {
      const contents = []
      await assert.rejects(readContents(splitBytes(body.subarray(0, length), lengths), contents), { code: 'TRUNCATED' })
      assert.deepEqual(contents, expected.slice(0, Math.min(contents.length, 2)))
    }
    t.same(await readContents(splitBytes(body, lengths)), expected)
  }
})

t.test('a form is rejected if its framing would merge parts or discard content', async (t) => {
  const twoParts = String(createFormBody(['first\r\n\r\nrest', 'second']))
  for (const [text, message] of [
    [`\ufeff${createFormBody(['first', 'second'])}`, /follow CRLF/],
    [`\n${createFormBody(['only'])}`, /follow CRLF/],
    [twoParts.replace('rest\r\n', 'rest\n'), /follow CRLF/],
    [twoParts.replace('rest\r\n', 'rest'), /follow CRLF/],
    [twoParts.replace('\r\n\r\nfirst', '\r\nX: y\n\nfirst'), /blank line/],
    [twoParts.replace('\r\n\r\nfirst', '\r\nfirst'), /blank line/],
    [twoParts.replace('--edge\r\n', '--edge\r\n\r\n'), /followed by headers/],
    [createFormBody(['head\r\n--edge tail']), /followed by headers/],
    [createFormBody(['head\r\n--edge--\r\ntail', 'second']), /follows the closing boundary/],
    [createFormBody(['\r\n--edge--tail']), /follows the closing boundary/],
    [`${createFormBody(['first'])}${createFormBody(['second'])}`, /follows the closing boundary/],
  ]) {
    const body = Buffer.from(text)
    for (let length = 1; length <= body.length; length++)
      await assert.rejects(readContents(splitBytes(body, [length])), { status: 400, message })
    t.pass(String(message))
  }
})

t.test(
  "an empty part may share its blank line with the next boundary, and a part's header may be folded",
  async (t) => {
    const expected = ['', 'x', '', '', 'y', '']
    const text = String(createFormBody(expected)).replaceAll('\r\n\r\n\r\n', '\r\n\r\n').replace('; name', ';\r\n name')
    for (let length = 1; length <= text.length; length += length < 20 ? 1 : 37)
      t.same(await readContents(splitBytes(Buffer.from(text), [length])), expected)
  },
)

t.test('a part that nests several files is rejected, but a file may have a multipart type', async (t) => {
  const content = '--inner\r\nContent-Disposition: attachment; filename="a"\r\n\r\ntext\r\n--inner--\r\n'
  const createBody = (parameters, type) =>
    `--edge\r\nContent-Disposition: form-data; ${parameters}\r\nContent-Type: ${type}\r\n\r\n${content}\r\n--edge--`
  for (const type of ['multipart/mixed; boundary=inner', 'Multipart/Mixed;boundary=inner']) {
    await t.rejects(readContents([Buffer.from(createBody('name="f"', type))]), { status: 400, message: /"f" nests/ })
    t.same(await readContents([Buffer.from(createBody('name="f"; filename="a.mht"', type))]), [content])
  }
})

t.test('a file whose filename* cannot be decoded is rejected, and is not treated as a field', async (t) => {
  const createBody = (parameters) =>
    Buffer.from(`--edge\r\nContent-Disposition: form-data; name="f"; ${parameters}\r\n\r\ntext\r\n--edge--`)
  for (const parameters of [
    'filename*0="a"; filename*1=".txt"',
    "filename*=Shift_JIS''%82%a0.txt",
    `filename*="utf-8''a.txt"`,
  ]) {
    await t.rejects(readContents([createBody(parameters)]), { status: 400, message: /"f" cannot be decoded/ })
    t.same(await readContents([createBody(`${parameters}; filename="a"`)]), ['text'])
  }
})

t.test('a filename* may be the output of encodeURIComponent', async (t) => {
  const anyFilename = fc.string({ unit: fc.constantFrom(...`()'*!~%"; aé`), minLength: 1 })
  const property = fc.asyncProperty(anyFilename, async (filename) => {
    const disposition = `form-data; filename*=UTF-8''${encodeURIComponent(filename)}; name="f"`
    const body = Buffer.from(`--edge\r\nContent-Disposition: ${disposition}\r\n\r\ntext\r\n--edge--`)
    const { value: part } = await parseMultipart(acquireBody([body]), 'edge').next()
    assert.deepEqual([part.name, part.filename], ['f', filename])
  })
  await t.resolves(fc.assert(property, getFuzzSettings(100)))
})

t.test('the body is read only as fast as a part is consumed, and endless framing is refused', async (t) => {
  let readCount = 0
  function* generateEndlessBody(start) {
    yield Buffer.from(start)
    for (readCount = 1; ; readCount++) yield Buffer.alloc(1024, 'x')
  }
  const head = '--edge\r\nContent-Disposition: form-data; name="a"\r\n\r\n'
  const { value: part } = await parseMultipart(acquireBody(generateEndlessBody(head)), 'edge').next()
  for (let count = 0; count < 100; count++) await part.content.next()
  t.equal(readCount, 100)
  for (const start of ['', '--edge\r\nX: ', `${head}\r\n--edge--`])
    await t.rejects(readContents(generateEndlessBody(start)), { status: 400, message: /exceed 16384 bytes/ })
})
