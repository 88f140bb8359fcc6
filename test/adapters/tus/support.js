import { Server } from '@tus/server'
import { Upload } from 'tus-js-client'
import { tusStore } from '../../../lib/adapters/tus/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { declareAllCapabilities } from '../../../lib/stores/capabilities.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { startHttpServer } from '../../support/stores/static-host.js'

export const SEGMENT_BYTES = 64 * 1024

/** Starts a tus server on loopback. Like separate processes, servers with the same vault share nothing else. */
export async function startTusServer(t, vault, options, serverOptions) {
  const errors = []
  const datastore = tusStore(vault, { segmentSize: SEGMENT_BYTES, onError: (error) => errors.push(error), ...options })
  const server = new Server({ path: '/uploads', datastore, ...serverOptions })
  const endpoint = `${await startHttpServer(t, (req, res) => server.handle(req, res))}${server.options.path.slice(1)}`
  return { server, datastore, endpoint, errors, ...createTusClient(endpoint) }
}

/** A vault in memory with a tus server. By default an upload's id is its file name. */
export async function setUpTusVault(t, options, serverOptions) {
  const [store, key] = [memoryStore(), generateKey()]
  const vault = createVault({ store, key })
  const id = (upload) => upload.metadata?.filename
  return { store, key, vault, ...(await startTusServer(t, vault, { id, ...options }, serverOptions)) }
}

/** Sends individual protocol requests. An upload is identified by its tus id, so that any server can receive them. */
export function createTusClient(endpoint, commonHeaders) {
  async function send(method, upload, headers, body) {
    const response = await fetch(upload ? `${endpoint}/${upload}` : endpoint, {
      method,
      headers: { 'Tus-Resumable': '1.0.0', ...commonHeaders, ...headers },
      body,
      duplex: 'half',
    })
    const getNumericHeader = (name) => (response.headers.has(name) ? Number(response.headers.get(name)) : undefined)
    return {
      status: response.status,
      text: await response.text(),
      headers: response.headers,
      upload: response.headers.get('location')?.split('/').pop(),
      offset: getNumericHeader('upload-offset'),
      length: getNumericHeader('upload-length'),
    }
  }
  const CONTENT_TYPE_HEADER = { 'Content-Type': 'application/offset+octet-stream' }
  function post(size, metadata = { filename: 'a' }, body) {
    const pairs = Object.entries(metadata).map(([name, value]) => `${name} ${Buffer.from(value).toString('base64')}`)
    const length = size === undefined ? { 'Upload-Defer-Length': 1 } : { 'Upload-Length': size }
    return send('POST', '', { ...length, 'Upload-Metadata': pairs.join(), ...(body && CONTENT_TYPE_HEADER) }, body)
  }
  return {
    post,
    create: async (size, metadata) => (await post(size, metadata)).upload,
    head: (upload) => send('HEAD', upload),
    remove: (upload) => send('DELETE', upload),
    patch: (upload, offset, body, headers) =>
      send('PATCH', upload, { ...CONTENT_TYPE_HEADER, 'Upload-Offset': offset, ...headers }, body),
  }
}

/** Uploads with the real client. */
export const uploadWithClient = (source, options) =>
  new Promise((resolve, reject) => {
    const upload = new Upload(source, {
      retryDelays: null,
      ...options,
      onSuccess: () => resolve(upload),
      onError: reject,
    })
    upload.start()
  })

export const listAllIds = (listable) => Array.fromAsync(listable.list(), ({ id }) => id)

/** Creates a request body that the test feeds with `add` and `end`. */
export function createManualBody(first) {
  let controller
  const stream = new ReadableStream({
    start: (streamController) => void (controller = streamController).enqueue(first),
  })
  return { stream, add: (bytes) => controller.enqueue(bytes), end: () => controller.close() }
}

/** Counts the staged objects, except for the label that accompanies each record. */
export async function countStagedObjects(vault) {
  const ids = await listAllIds(createStagingVault(vault))
  return ids.filter((id) => !id.endsWith('.label') || !ids.includes(id.slice(0, -'.label'.length))).length
}

/** Creates a vault whose store calls `intercept` first, so that a test can observe, delay or fail each call. */
export function createInterceptedVault(intercept) {
  const inner = memoryStore()
  const wrap =
    (method) =>
    async (id, ...args) => {
      await intercept(method, id)
      return inner[method](id, ...args)
    }
  async function* list(options) {
    await intercept('list')
    yield* inner.list(options)
  }
  const methods = { read: wrap('read'), write: wrap('write'), remove: wrap('remove'), list }
  return createVault({ store: declareAllCapabilities({ ...inner, ...methods }), key: generateKey() })
}
