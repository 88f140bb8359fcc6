import { randomBytes } from 'node:crypto'
import { createRequire } from 'node:module'
import { fileURLToPath } from 'node:url'
import { Server } from '@tus/server'
import { ChunkcryptError } from 'chunkcrypt'
import { serve, upload } from 'chunkcrypt/express'
import { tusMiddleware, tusStore } from 'chunkcrypt/tus'
import express from 'express'
import { findFile, listPage } from './listing.js'
import { Meter, shortenPlayerRanges } from './meter.js'

/** @import { Vault } from 'chunkcrypt' */

const UPLOAD_LIMIT = '20gb'
const TUS_CLIENT = createRequire(import.meta.url).resolve('tus-js-client/dist/tus.min.js')

/** A vault lists in id order. These ids decrease over time, so the newest file is listed first. */
const createId = () => `${9e12 - Date.now()}-${randomBytes(8).toString('hex')}`

/**
 * There is no login, so other sites must not reach the app through the visitor's browser.
 * @param {express.Request} req
 * @param {express.Response} res
 * @param {express.NextFunction} next
 */
function requireSameOrigin(req, res, next) {
  const ownOrigin = `http://${req.host}`
  if (['127.0.0.1', 'localhost'].includes(req.hostname) && (req.get('Origin') ?? ownOrigin) === ownOrigin) {
    res.set('Cross-Origin-Resource-Policy', 'same-origin')
    next()
  } else res.sendStatus(403)
}

/** @type {(...parameters: Parameters<express.ErrorRequestHandler>) => void} */
function sendError(error, req, res, next) {
  if (error.expose || error instanceof ChunkcryptError) res.status(error.status).json({ error: error.message })
  else next(error)
}

/** @param {Vault} vault */
export function createApp(vault) {
  const tus = new Server({
    path: '/uploads',
    relativeLocation: true,
    // A file has its upload's id, so the page can tell whether an upload that has expired was stored first.
    namingFunction: createId,
    datastore: tusStore(vault, { limit: UPLOAD_LIMIT, id: ({ id }) => id }),
    // Terminating a finished upload would leave its file, and the page must be able to report that the cancel was too late.
    disableTerminationForFinishedUploads: true,
  })
  const meter = new Meter()
  const app = express()
  app.use(requireSameOrigin)

  app.all('/uploads{/*id}', tusMiddleware(tus))
  app.post('/media', upload(vault, { limit: UPLOAD_LIMIT, id: createId }), (req, res) => res.status(201).json(req.file))
  app.use(
    '/media',
    shortenPlayerRanges,
    serve(vault, { onAccess: meter.record, setHeaders: (res) => res.setHeader('Cache-Control', 'no-store') }),
  )
  app.patch('/media/:id', express.json(), async (req, res) => {
    const name = typeof req.body?.name === 'string' ? req.body.name.trim() : ''
    if (!name || name.length > 255) return res.status(400).json({ error: 'A name needs 1 to 255 characters.' })
    await vault.update(req.params.id, { metadata: { name } })
    res.json({ name })
  })
  app.delete('/media/:id', async (req, res) => {
    await vault.remove(req.params.id)
    res.sendStatus(204)
  })

  app.get('/api/files', async (req, res) => {
    const after = String(req.query.after ?? '') || undefined
    res.json(await listPage(vault, { after, search: String(req.query.search ?? ''), isAbandoned: () => res.closed }))
  })
  app.get('/api/files/:id', async (req, res) => {
    const file = await findFile(vault, req.params.id)
    if (file) res.json(file)
    else res.status(404).json({ error: 'The file in this address is not in the vault. It may have been deleted.' })
  })
  app.post('/api/reads/:view', (req, res) => res.json(meter.take(req.params.view)))

  app.get('/tus.js', (req, res) => res.sendFile(TUS_CLIENT, { dotfiles: 'allow' }))
  app.use(express.static(fileURLToPath(new URL('public', import.meta.url))))
  app.use(sendError)
  return { app, tus }
}
