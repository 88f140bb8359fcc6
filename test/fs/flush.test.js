import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { flushDirectory } from '../../lib/fs/flush.js'
import { fileStore } from '../../lib/stores/file.js'
import { createTempDirectory, waitUntil } from '../support/common.js'
import { createSystemError, interceptDisk } from '../support/rekey/faults.js'

t.test('concurrent callers share a directory flush, but never one that started before their call', async (t) => {
  const directory = createTempDirectory(t)
  const syncs = []
  t.teardown(interceptDisk(({ run }) => syncs[syncs.push(Promise.withResolvers()) - 1].promise.then(run)))
  const first = flushDirectory(directory)
  await waitUntil(() => syncs.length === 1)
  const later = Promise.allSettled([flushDirectory(directory), flushDirectory(directory)])
  syncs[0].resolve()
  await first
  await waitUntil(() => syncs.length === 2)
  syncs[1].reject(createSystemError('EIO', 'fsync'))
  t.same(
    (await later).map(({ reason }) => reason?.code),
    ['EIO', 'EIO'],
    'both later callers receive the result of the second flush',
  )
  const retry = flushDirectory(directory)
  await waitUntil(() => syncs.length === 3)
  syncs[2].resolve()
  await t.resolves(retry, 'a failure is not retained')
})

t.test('a write flushes the entries of directories that another writer created', async (t) => {
  const directory = createTempDirectory(t)
  const store = fileStore(join(directory, 'root'))
  const flushedPaths = []
  let failingPath = ''
  t.teardown(
    interceptDisk(({ name, path, run }) => {
      if (name !== 'sync directory') return run()
      flushedPaths.push(path)
      return path === failingPath ? Promise.reject(createSystemError('EIO', 'fsync')) : run()
    }),
  )
  async function writeObject(id) {
    await store.write(id, ReadableStream.from([Buffer.from('content')]), {})
    return flushedPaths.splice(0).sort()
  }
  const paths = ['', 'root', 'root/a', 'root/a/b'].map((name) => join(directory, name))
  fs.mkdirSync(paths[3], { recursive: true })
  t.same(await writeObject('a/b/first'), paths)
  t.same(await writeObject('a/b/second'), [paths[3]], 'each entry is flushed once')

  fs.renameSync(paths[3], join(directory, 'moved'))
  fs.mkdirSync(paths[3])
  failingPath = paths[2]
  await t.rejects(writeObject('a/b/third'), { code: 'STORE_FAILED' }, 'a recreated directory is flushed again')
  await t.rejects(writeObject('a/b/fourth'), { code: 'STORE_FAILED' }, 'a failed flush is repeated')
})
