import t from 'tap'
import { PAGES, testSamples } from '../support/doc-samples.js'
import { startServers } from '../support/servers.js'

const { env, stop } = await startServers()
t.teardown(stop)
testSamples(t, PAGES, env)
