// Run as a child process: an application server whose only state is its store.
import express from 'express'
import { once } from 'node:events'
import { serve, upload } from '../../../lib/adapters/express/index.js'
import { createVault } from '../../../lib/index.js'
import { openStore } from './open.js'

const [{ storeConfig, key }] = await once(process, 'message')
const vault = createVault({ store: (await openStore(storeConfig)).store, key })
const server = express()
  .put('/media/:id', upload(vault, { limit: '100mb' }), (request, response) => response.status(201).json(request.file))
  .use('/media', serve(vault))
  .listen(0, '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}/media/`))
process.on('disconnect', () => process.exit())
