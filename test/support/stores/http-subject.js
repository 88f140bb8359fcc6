import { fileStore } from '../../../lib/stores/file.js'
import { httpStore } from '../../../lib/stores/http.js'
import { createTempDirectory } from '../common.js'
import { startProxy } from './proxy.js'
import { startHttpServer, createStaticHandler } from './static-host.js'

/** Opens an HTTP store behind a fault-injecting proxy, and a file store on the directory that it serves. */
export async function openHttpStore(t, { timeout } = {}) {
  const directory = createTempDirectory(t)
  const proxy = await startProxy(await startHttpServer(t, createStaticHandler(directory)))
  t.teardown(proxy.close)
  return { store: httpStore(proxy.url, { timeout }), writer: fileStore(directory), proxy }
}
