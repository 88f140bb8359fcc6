// Form uploads against multer's plaintext disk storage. Each round starts a new server process in an empty directory.

import { once } from 'node:events'
import { request } from 'node:http'
import { json } from 'node:stream/consumers'
import { CURRENT_CHECKOUT } from '../harness/checkouts.js'
import { startJob } from '../harness/children.js'
import { setUpChunkcrypt } from '../harness/commands.js'
import { createPlaintext, KiB, MiB } from '../harness/plaintext.js'
import { checkOutput, runRounds } from '../harness/rounds.js'
import { withSuiteDirectory } from '../harness/temp-directory.js'
import { formatSize } from '../report/format.js'

const BOUNDARY = '----WebKitFormBoundary7MA4YWxkTrZu0gW'
const HEAD = `--${BOUNDARY}\r\nContent-Disposition: form-data; name="f"; filename="a.mp4"\r\nContent-Type: video/mp4\r\n\r\n`
const TAIL = `\r\n--${BOUNDARY}--\r\n`

const TARGETS = [
  { ...CURRENT_CHECKOUT, tool: 'uploadForm', app: 'uploadForm' },
  { ...CURRENT_CHECKOUT, tool: 'multerStorage', app: 'multerStorage' },
  { tool: 'multer to disk', app: 'multerDisk' },
]

/**
 * Posts `formCount` forms of one file on each of `connections` connections.
 * @param {string} origin
 * @param {{ content: Buffer, connections: number, formCount: number }} load
 * @returns {Promise<number>} The elapsed seconds.
 */
async function postForms(origin, { content, connections, formCount }) {
  const headers = {
    'content-type': `multipart/form-data; boundary=${BOUNDARY}`,
    'content-length': HEAD.length + content.length + TAIL.length,
  }
  async function postSequentially() {
    for (let index = 0; index < formCount; index++) {
      const upload = request(origin, { method: 'POST', headers })
      for (const segment of [HEAD, content]) upload.write(segment)
      const [response] = await once(upload.end(TAIL), 'response')
      const [file] = /** @type {{ size: number }[]} */ (await json(response))
      checkOutput(response.statusCode === 201 && file.size === content.length, origin)
    }
  }
  const start = performance.now()
  await Promise.all(Array.from({ length: connections }, postSequentially))
  return (performance.now() - start) / 1000
}

/** @type {import('../suites.js').Run} */
export function runFormSuite({ quick }) {
  const small = { content: createPlaintext(4 * KiB), connections: 8, formCount: quick ? 2 : 30 }
  const large = { content: createPlaintext((quick ? 4 : 192) * MiB), connections: 1, formCount: 1 }
  const contenders = TARGETS.map((target) => ({
    tool: target.tool,
    run: () =>
      withSuiteDirectory('tmpfs', async (resolvePath) => {
        await setUpChunkcrypt(resolvePath)
        const job = startJob('server')
        try {
          const setup = { ...target, directory: resolvePath('.'), keyFile: resolvePath('chunkcrypt.key') }
          const origin = await job.call('listen', setup)
          await postForms(origin, small)
          const rate = (small.connections * small.formCount) / (await postForms(origin, small))
          await job.call('takeUsage')
          const speed = large.content.length / MiB / (await postForms(origin, large))
          return {
            [formatSize(small.content.length)]: { rate },
            [formatSize(large.content.length)]: { speed, ...(await job.call('takeUsage')) },
          }
        } finally {
          await job.stop()
        }
      }),
  }))
  return runRounds(contenders, { rounds: quick ? 1 : 3, warmUp: false })
}
