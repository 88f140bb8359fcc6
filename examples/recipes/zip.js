// An Express handler that streams the files under a prefix as a zip, and opens one at a time. Mount it as
// `app.get('/zip/*prefix', serveZip(vault, { authorize }))`.
//
// `authorize` must accept the prefix and every id, so no file is silently omitted. If a file is damaged or removed, the
// connection is aborted before the zip's central directory, and your error handler receives the cause.

import { pipeline } from 'node:stream/promises'
// @ts-expect-error yazl has no type declarations.
import { ZipFile } from 'yazl'

/** @import { Request, RequestHandler } from 'express' */

/**
 * @param {import('chunkcrypt').Vault} vault
 * @param {{ authorize: (req: Request, id: string) => unknown }} options
 * @returns {RequestHandler<{ prefix: string[] }>}
 */
export function serveZip(vault, { authorize }) {
  return async (req, res) => {
    const closed = new AbortController()
    const { signal } = closed
    res.on('close', () => closed.abort())

    const prefix = `${req.params.prefix.filter(Boolean).join('/')}/`
    if (!(await authorize(req, prefix))) return res.sendStatus(403)
    const entries = []
    for await (const entry of vault.list({ prefix, signal })) {
      if (/(^|\/)\./.test(entry.id)) continue // serve() hides dotfiles too.
      if (!(await authorize(req, entry.id))) return res.sendStatus(403)
      entries.push(entry)
    }
    if (entries.length === 0) return res.sendStatus(404)

    const zip = new ZipFile()
    /** @param {Error} error */
    const abortZip = (error) => zip.outputStream.destroy(error)
    zip.on('error', abortZip)
    zip.outputStream.on('error', () => closed.abort())
    for (const { id, modified } of entries) {
      /** @param {(error: null, stream: NodeJS.ReadableStream) => void} callback */
      const openFile = (callback) => callback(null, vault.createReadStream(id, { signal }).on('error', abortZip))
      const name = id.slice(prefix.length).replace(/^[a-z]:/i, './$&') // yazl rejects "Q: a.txt" as an absolute path.
      zip.addReadStreamLazy(name, { mtime: modified, compress: false }, openFile)
    }
    zip.end()
    await pipeline(zip.outputStream, res.attachment('files.zip').set('Cache-Control', 'no-store')).catch((error) => {
      if (error.code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error // That code means that the client disconnected.
    })
  }
}
