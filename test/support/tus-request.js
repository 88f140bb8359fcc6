import { AsyncLocalStorage } from 'node:async_hooks'
import { Server } from '@tus/server'

/** Returns the `create` and `write` of a `tusStore`, bound to the async context of a request, which they require. */
export async function bindToTusRequest(datastore, path = '/uploads') {
  const server = new Server({ path, datastore })
  const methods = {}
  server.get('/bind', () => {
    for (const name of ['create', 'write']) methods[name] = AsyncLocalStorage.bind(datastore[name].bind(datastore))
    return new Response()
  })
  await server.handleWeb(new Request('http://127.0.0.1/bind'))
  return methods
}
