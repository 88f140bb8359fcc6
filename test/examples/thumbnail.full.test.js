import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createThumbnail } from '../../examples/recipes/thumbnail.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { makeClip, decodePixelSecond } from '../support/video.js'

const vault = createVault({ store: memoryStore(), key: generateKey() })

t.test('the thumbnail of an MP4 whose index is at its end shows the requested second', async (t) => {
  const cwd = createTempDirectory(t)
  await makeClip(join(cwd, 'movie.mp4'), { seconds: 5 })
  await vault.put('movie.mp4', fs.createReadStream(join(cwd, 'movie.mp4')))

  fs.writeFileSync(join(cwd, 'thumbnail.jpg'), await createThumbnail(vault, 'movie.mp4'))
  const onePixel = ['-vf', 'crop=2:2:40:40', '-f', 'rawvideo', '-pix_fmt', 'rgb24', '-']
  const { bytes } = await startProcess('ffmpeg', ['-v', 'error', '-i', 'thumbnail.jpg', ...onePixel], { cwd }).done
  t.equal(decodePixelSecond(bytes), 2)
})

t.test('a playlist with an .mp4 name is rejected', async (t) => {
  await vault.put('playlist.mp4', 'ffconcat version 1.0\nfile other.mp4\n')
  await t.rejects(createThumbnail(vault, 'playlist.mp4'), { message: /not on whitelist/ })
})
