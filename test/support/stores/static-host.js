import express from 'express'
import { once } from 'node:events'
import { createServer } from 'node:http'

/** Serves `handler` on loopback until teardown, and returns its URL. */
export async function startHttpServer(t, handler) {
  const server = createServer(handler)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}/`
}

export const createStaticHandler = (directory, options) =>
  express().use(express.static(directory, { dotfiles: 'allow', ...options }))
