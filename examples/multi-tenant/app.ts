// A document API for several tenants. Every file id starts with its tenant, as in `acme/reports/q1.pdf`. That prefix
// selects the file's key, and one `authorize` function checks it on every route.

import { hash } from 'node:crypto'
import { Server } from '@tus/server'
import { createUrlSigner, createVault, parseKey, type Store } from 'chunkcrypt'
import { serve, upload, uploadForm, type AccessEvent } from 'chunkcrypt/express'
import { tusMiddleware, tusStore } from 'chunkcrypt/tus'
import express, { type ErrorRequestHandler, type Request } from 'express'

declare global {
  namespace Express {
    interface Request {
      tenant?: string
    }
  }
}

export interface Secrets {
  linkSecret: string
  tenants: { name: string; key: string; token: string }[]
}

const PAGE_SIZE = 1000

const getTenant = (id: string) => id.split('/')[0]
const authorize = (req: Request, id: string) => req.tenant !== undefined && id.startsWith(`${req.tenant}/`)
const createHttpError = (status: number, message: string) => Object.assign(new Error(message), { status, expose: true })

/** The handlers of chunkcrypt call `authorize` themselves. The app's own routes call this function. */
function checkAccess(req: Request, id: string) {
  if (!authorize(req, id)) throw createHttpError(403, 'Forbidden')
  return id
}

function logAccess({ action, id, outcome, bytes }: AccessEvent, req: Request) {
  console.log(JSON.stringify({ tenant: req.tenant, action, id, outcome, bytes }))
}

/** Sends only the messages that are meant for a client. */
const sendError: ErrorRequestHandler = (error, req, res, next) => {
  if (res.headersSent) return next(error)
  const { status = 500, expose, message } = error
  if (status >= 500) console.error(error)
  if (expose) res.status(status).json({ message })
  else res.sendStatus(status)
}

export function createApp(store: Store, { tenants, linkSecret }: Secrets) {
  const keys = new Map(tenants.map(({ name, key }) => [name, parseKey(key)]))
  // Tokens are looked up by their hash, so that the time of a lookup reveals nothing about them.
  const tenantsByTokenHash = new Map(tenants.map(({ name, token }) => [hash('sha256', `Bearer ${token}`), name]))
  const vault = createVault({ store, key: (id) => keys.get(getTenant(id)) })
  const signer = createUrlSigner({ secret: linkSecret })
  const access = { authorize, onAccess: logAccess }
  const uploadRules = { ...access, limit: '1gb', dotfiles: 'deny' } as const
  const app = express()

  // A signed link needs no login.
  app.use('/shared', serve(vault, { ...access, authorize: signer.authorize, fallthrough: false }))

  // Replace this middleware with your own login.
  app.use((req, res, next) => {
    req.tenant = tenantsByTokenHash.get(hash('sha256', req.get('authorization') ?? ''))
    if (req.tenant) next()
    else res.set('WWW-Authenticate', 'Bearer').sendStatus(401)
  })

  app.get('/files/*id', serve(vault, { ...access, fallthrough: false }))
  app.put('/files/*id', upload(vault, uploadRules), (req, res) => res.status(201).json(req.file))
  app.delete('/files/*id', async (req, res) => {
    await vault.remove(checkAccess(req, req.params.id.join('/')))
    res.sendStatus(204)
  })

  // Lists one directory. For the next page, pass the last name as `after`.
  app.get('/files', async (req, res) => {
    const prefix = checkAccess(req, String(req.query.prefix ?? `${req.tenant}/`))
    const entries = vault.list({ prefix, delimiter: '/', after: req.query.after?.toString(), limit: PAGE_SIZE })
    res.json(await Array.fromAsync(entries, (entry) => ('prefix' in entry ? entry.prefix : entry.id)))
  })

  // Stores all the files of a form, or none.
  app.post(
    '/files',
    uploadForm(vault, { ...uploadRules, id: (req, file) => `${req.tenant}/${file.originalname}` }),
    (req, res) => res.status(201).json(req.files),
  )

  // Resumable uploads. The client finds the finished file's id in the File-Id header.
  const tus = new Server({
    path: '/uploads',
    relativeLocation: true,
    datastore: tusStore<Request>(vault, {
      ...uploadRules,
      id: ({ metadata }, req) => `${req.tenant}/${metadata?.filename ?? crypto.randomUUID()}`,
      onAccess: (event, tusUpload, req) => logAccess(event, req),
    }),
  })
  app.all('/uploads{/*id}', tusMiddleware(tus))

  app.post('/links/*id', async (req, res) => {
    const id = checkAccess(req, req.params.id.join('/'))
    if (!(await vault.exists(id))) throw createHttpError(404, 'Not Found')
    const path = `/shared/${id.split('/').map(encodeURIComponent).join('/')}`
    res.json({ url: await signer.sign(path, { expiresIn: '1h' }) })
  })

  return { app: app.use(sendError), vault, tus }
}
