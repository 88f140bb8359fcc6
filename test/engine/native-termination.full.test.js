// koffi does not check for a terminated thread when it reads an object's properties, and then crashes the process.
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'

const TERMINATION_COUNT = 12
const NATIVE_URL = new URL('../../lib/native/', import.meta.url)

/** For each module of lib/native/: its loader, and statements that use the loaded `native`. */
const CALLS = {
  'page-cache.js': ['nativePageCache.load', 'native.readIfCached(fd, bytes, 0)'],
  'pipes.js': ['nativePipes.load', 'native.growBuffer(pipeFd); native.waitUntilReady(pipeFd, "write", 0)'],
  'small-file.js': ['loadSmallFileReader', 'native(path, bytes)'],
  'times.js': ['loadTimeSetter', 'native(path, 1, 1); native(fd, 1, 1)'],
  'files.js': ['loadNativeFiles', 'native.readXattrs(path); native.findDataExtents(fd, 100)'],
  'gcm.js': ['nativeGcm.load', 'native.seal(key, nonce, bytes, frame); native.open(key, nonce, frame, bytes)'],
}

t.setTimeout(300_000)

for (const [moduleName, [loader, statements]] of Object.entries(CALLS)) {
  t.test(`a process survives the termination of a worker during the calls of ${moduleName}`, async (t) => {
    const directory = createTempDirectory(t)
    const [path, pipePath] = [join(directory, 'file'), join(directory, 'pipe')]
    fs.writeFileSync(path, Buffer.alloc(100))
    execFileSync('mkfifo', [pipePath])
    const workerCode = `
      import fs from 'node:fs'
      import { parentPort, workerData } from 'node:worker_threads'
      import * as exported from '${new URL(moduleName, NATIVE_URL)}'
      const [path, pipePath] = workerData
      const fd = fs.openSync(path)
      const [key, nonce, bytes, frame] = [32, 12, 100, 116].map((length) => Buffer.alloc(length))
      const native = exported.${loader}()
      const pipeFd = fs.openSync(pipePath, 'r+')
      parentPort.postMessage('loaded')
      for (;;) { ${statements} }`
    const code = `
      import { once } from 'node:events'
      import { setTimeout as sleep } from 'node:timers/promises'
      import { Worker } from 'node:worker_threads'
      const [workerCode, ...workerData] = process.argv.slice(1)
      for (let round = 0; round < ${TERMINATION_COUNT}; round++) {
        const worker = new Worker(workerCode, { eval: true, workerData })
        await once(worker, 'message')
        if (round % 3 === 0) await sleep(5)
        await worker.terminate()
      }`
    const { done } = startProcess(process.execPath, ['--input-type=module', '-e', code, workerCode, path, pipePath])
    t.match(await done, { code: 0, stderr: /^$/ })
  })
}
