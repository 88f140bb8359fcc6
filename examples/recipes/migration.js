// Moves plaintext files into a vault while the app stays up. "Moving plaintext in" in docs/production.md has the steps.
// From step 1 on, the plaintext is read-only, and the vault takes precedence.
//
// - With several servers, refuse writes until all run step 1. Otherwise an object in the vault could hide an old
//   server's later write.
// - Your listings must merge both sources until step 3, and omit tombstones until step 4.
// - To rename a file meanwhile, write it under the new id and store a tombstone at the old one.
// - `overwrite: false` and `If-None-Match: *` check only the vault. They miss a file that is not imported yet, and
//   treat a tombstone as a file.

import express from 'express'
import { serve, upload } from 'chunkcrypt/express'

/** @import { Metadata, Vault } from 'chunkcrypt' */

/** @param {{ metadata: Metadata }} file */
const isTombstone = (file) => Object(file.metadata.user).deleted === true

/**
 * Step 1. Mount this after your login middleware.
 * @param {Vault} vault
 * @param {string} plaintextDirectory
 */
export function createRouter(vault, plaintextDirectory) {
  const serveVault = serve(vault, {
    fallthrough: false,
    setHeaders(res, id, file) {
      if (isTombstone(file)) throw Object.assign(new Error('This file was deleted.'), { status: 410 })
    },
  })
  /** @type {express.ErrorRequestHandler<{ id: string }>} */
  const servePlaintext = (error, req, res, next) => {
    if (error.code === 'NOT_FOUND') res.sendFile(req.params.id, { root: plaintextDirectory })
    else if (error.status === 410) res.sendStatus(410)
    else next(error)
  }
  return express
    .Router()
    .get('/files/:id', serveVault, servePlaintext)
    .put('/files/:id', upload(vault), (req, res) => res.sendStatus(201))
    .delete('/files/:id', async (req, res) => {
      await vault.put(req.params.id, '', { metadata: { user: { deleted: true } } })
      res.sendStatus(204)
    })
}

/**
 * Step 4. `ifMatch` keeps a file that is uploaded over a tombstone meanwhile.
 * @param {Vault} vault
 */
export async function removeTombstones(vault) {
  for await (const { id, file } of vault.list({ details: true })) {
    if (!file || !isTombstone(file)) continue
    await vault.remove(id, { ifMatch: file.etag }).catch((error) => {
      if (error.code !== 'CHANGED') throw error
    })
  }
}
