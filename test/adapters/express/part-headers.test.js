// Generated part headers. A form that is accepted must deliver each part's bytes, as a stored file or as a field.

import express from 'express'
import * as fc from 'fast-check'
import multer from 'multer'
import t from 'tap'
import { multerStorage, uploadForm } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { getFuzzSettings } from '../../support/seeded.js'
import { createFormRequest, listen } from './support.js'

const PARAMETERS = [
  ...['filename="a"', 'filename=a', 'filename=""', 'filename=', 'FILENAME="a"', 'filename = "a"', 'filename="a\\"'],
  ...['filename="a\\"b"', 'filename="a"b"', 'filename="a/"', 'filename=".."', 'filename="\xe9"', 'filename=a b', ''],
  ...["filename*=utf-8''a", "filename*=utf-8''", "filename*=koi8-r''a", 'filename*=a', 'filename*0="a"', 'size=3'],
]
const TYPES = [
  ...['text/plain', 'image/png', 'application/octet-stream', 'Application/Octet-Stream; a=b', '', 'invalid'],
  ...['multipart/mixed; boundary=inner', 'Multipart/Mixed;;', 'multipart/related; boundary=inner'],
  ...['text/plain; charset=utf-8', 'text/plain; charset=unknown'],
]
const ENCODINGS = ['binary', '8bit', '7BIT', 'base64', 'BASE64 ', '\r\n base64', 'quoted-printable', 'x-uuencode']
const CONTENTS = ['text', '\r\ntext\r\n', '\xef\xbb\xbftext', '\xff\xfe\x00binary', 'text\xc3']

const selectMostly = (usual, ...others) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 5 }, fc.constantFrom(...others))
const partArbitrary = fc.record({
  start: selectMostly(
    'form-data; name="p"',
    'attachment; name="p"',
    'form-data',
    'FORM-DATA;name=p',
    'form-data; name=""',
  ),
  separator: selectMostly('; ', ';', ';\r\n ', ';\t', ' ; ', ', '),
  parameters: fc.array(fc.constantFrom(...PARAMETERS), { maxLength: 2 }),
  types: fc.array(fc.constantFrom(...TYPES), { maxLength: 2 }),
  encodings: fc.oneof(fc.constant([]), fc.array(fc.constantFrom(...ENCODINGS), { maxLength: 2 })),
  content: fc.constantFrom(...CONTENTS),
  siblings: fc.constantFrom(['first'], ['last'], ['first', 'last']),
})

const formatFile = (content) => `Content-Disposition: form-data; name="f"; filename="f"\r\n\r\n${content}`

function formatForm({ start, separator, parameters, types, encodings, content, siblings }) {
  const headers = [
    `Content-Disposition: ${[start, ...parameters].join(separator)}`,
    ...types.map((type) => `Content-Type: ${type}`),
    ...encodings.map((encoding) => `Content-Transfer-Encoding: ${encoding}`),
  ]
  const parts = [
    ...(siblings.includes('first') ? [formatFile('first')] : []),
    `${headers.join('\r\n')}\r\n\r\n${content}`,
    ...(siblings.includes('last') ? [formatFile('last')] : []),
  ]
  return Buffer.from(`${parts.map((part) => `--edge\r\n${part}\r\n`).join('')}--edge--\r\n`, 'latin1')
}

for (const [name, createHandler] of Object.entries({
  uploadForm,
  multerStorage: (vault) => multer({ storage: multerStorage(vault) }).any(),
})) {
  t.test(name, async (t) => {
    const vault = createVault({ store: memoryStore(), key: generateKey() })
    let delivered
    let fileCount
    const app = express().post('/', createHandler(vault), async (req, res) => {
      const files = await Promise.all(req.files.map(({ id }) => vault.get(id)))
      const fields = Object.values(req.body).map((value) => Buffer.from(value))
      delivered = [...files, ...fields].map((bytes) => bytes.toString('latin1')).sort()
      fileCount = files.length
      res.sendStatus(201)
    })
    const { send } = await listen(t, app)
    const settings = getFuzzSettings(250)
    const losses = []
    let acceptedCount = 0
    for (const part of await fc.sample(partArbitrary, settings)) {
      const { status } = await send('/', { ...createFormRequest(), body: formatForm(part) })
      if (status !== 201) continue
      acceptedCount++
      const expected = [part.content, ...part.siblings].sort()
      const isEncoded = part.encodings.length > 0 && !/^(binary|[78]bit)$/i.test(part.encodings[0])
      const isFile = fileCount === expected.length
      if ((isEncoded && isFile) || String(delivered) !== String(expected))
        losses.push(JSON.stringify({ part, delivered }))
    }
    t.same(losses, [])
    t.ok(acceptedCount > settings.numRuns / 10, `${acceptedCount} forms were accepted`)
  })
}
