// A form that earlier middleware has read is stored whole, or rejected.

import { once } from 'node:events'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, uploadForm } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { createFormRequest, listen } from './support.js'

const CONTENT = Buffer.from([0xff, 0xfe, 0x00, 0xc3])
const form = createFormRequest(['f', 'a', CONTENT], ['f', 'b', CONTENT])

async function readPrefix(req, length) {
  let prefix
  while (!(prefix = req.read(length))) await once(req, 'readable')
  return prefix
}

const MIDDLEWARE = {
  setEncoding: (req) => req.setEncoding('utf8'),
  readHeaders: (req) => readPrefix(req, 20),
  readFirstPart: (req) => readPrefix(req, form.body.indexOf('--edge', 1)),
  unshiftPrefix: async (req) => req.unshift(await readPrefix(req, 20)),
}

for (const [handlerName, createHandler] of Object.entries({
  uploadForm,
  multerStorage: (vault, options) => multer({ storage: multerStorage(vault, options) }).any(),
})) {
  for (const [middlewareName, runMiddleware] of Object.entries(MIDDLEWARE)) {
    for (const isChunked of [false, true]) {
      t.test(`${handlerName} after ${middlewareName}, isChunked: ${isChunked}`, async (t) => {
        const vault = createVault({ store: memoryStore(), key: generateKey() })
        await vault.put('b', 'old')
        const errorCodes = []
        const options = { id: (req, file) => file.originalname, onError: (error) => errorCodes.push(error.code) }
        const app = express()
          .use(async (req, res, next) => {
            await runMiddleware(req)
            next()
          })
          .post('/', createHandler(vault, options), (req, res) => res.sendStatus(201))
        const { send } = await listen(t, app)
        const headers = { ...form.headers, ...(isChunked && { 'transfer-encoding': 'chunked' }) }
        const { status } = await send('/', { ...form, headers })
        const contents = await Array.fromAsync(vault.list(), ({ id }) => vault.get(id))
        const isVerifiable = middlewareName === 'unshiftPrefix' && !isChunked
        t.same(
          [status, errorCodes, contents],
          isVerifiable ? [201, [], [CONTENT, CONTENT]] : [500, ['BODY_CONSUMED'], [Buffer.from('old')]],
        )
      })
    }
  }
}
