// An app with several tus endpoints over one vault, each with its own hooks.

import { readFileSync } from 'node:fs'
import t from 'tap'
import { Upload } from 'tus-js-client'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { readObject } from '../../support/common.js'
import { listAllIds, startTusServer } from './support.js'

/** Starts `/avatars` and `/documents`. Each stores its files under its own prefix. */
async function startEndpoints(t, avatarOptions) {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const startEndpoint = (name, options) =>
    startTusServer(t, vault, { id: ({ metadata }) => `${name}/${metadata.filename}`, ...options }, { path: `/${name}` })
  return { vault, avatars: await startEndpoint('avatars', avatarOptions), documents: await startEndpoint('documents') }
}

t.test('an upload cannot continue at another endpoint, which would skip the hooks of its own', async (t) => {
  const checkedIds = []
  const { vault, avatars, documents } = await startEndpoints(t, { beforePublish: ({ id }) => checkedIds.push(id) })
  for (const size of [4, undefined]) {
    const upload = await avatars.create(size, { filename: `a-${size}` })
    const lengthHeader = size ? {} : { 'Upload-Length': 4 }
    t.has(await documents.head(upload), { status: 404 })
    t.has(await documents.patch(upload, 0, 'skip', lengthHeader), { status: 404 })
    t.equal(await vault.exists(`avatars/a-${size}`), false)
    t.has(await avatars.datastore.getUpload(upload), { offset: 0 }, 'a call outside a request finds the upload')
    t.has(await avatars.patch(upload, 0, 'data', lengthHeader), { status: 204 })
    t.equal(String(await readObject(vault, `avatars/a-${size}`)), 'data')
  }
  t.same(checkedIds, ['avatars/a-4', 'avatars/a-undefined'])
})

t.test('the documented fingerprint distinguishes the destinations of one file', async (t) => {
  const docs = readFileSync(new URL('../../../docs/web.md', import.meta.url), 'utf8')
  const recipe = docs.slice(docs.indexOf('export async function fingerprint')).split('```')[0]
  const { fingerprint } = await import(`data:text/javascript,${encodeURIComponent(recipe)}`)
  const { vault, avatars, documents } = await startEndpoints(t)
  const savedUploads = new Map()
  const urlStorage = {
    findUploadsByFingerprint: async (key) => (savedUploads.has(key) ? [savedUploads.get(key)] : []),
    addUpload: async (key, saved) => savedUploads.set(key, saved) && key,
    removeUpload: async (key) => savedUploads.delete(key),
  }
  async function uploadFile({ endpoint }, filename) {
    const { promise, resolve, reject } = Promise.withResolvers()
    const options = { endpoint, metadata: { filename }, fingerprint, urlStorage, onSuccess: resolve, onError: reject }
    const upload = new Upload(Buffer.from('data'), options)
    const [previous] = await upload.findPreviousUploads()
    if (previous) upload.resumeFromPreviousUpload(previous)
    upload.start()
    await promise
    return upload.url
  }
  const firstUrl = await uploadFile(avatars, 'a')
  await uploadFile(documents, 'a')
  await uploadFile(avatars, 'b')
  t.same(await listAllIds(vault), ['avatars/a', 'avatars/b', 'documents/a'])
  t.equal(await uploadFile(avatars, 'a'), firstUrl, 'the same destination resumes')
})
