import t from 'tap'
import { FASTIFY } from './support/adapters.js'
import { testOptions } from './support/options.js'
import { testServing } from './support/serving.js'
import { testSignedUrls } from './support/signed-urls.js'
import { testUploads } from './support/uploads.js'

for (const suite of [testServing, testOptions, testUploads, testSignedUrls]) suite(t, FASTIFY)
