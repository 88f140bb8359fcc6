import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { startProcess } from '../../support/cli.js'
import { assertSameBytes, createTempDirectory } from '../../support/common.js'
import { startMediaVault } from '../../support/listening.js'
import { makeClip, decodePixelSecond } from '../../support/video.js'

t.setTimeout(600_000)

t.test('curl, ffprobe and ffmpeg, on an MP4 whose index is at its end', { timeout: 150_000 }, async (t) => {
  const cwd = createTempDirectory(t)
  async function run(program, ...args) {
    const { code, stderr, bytes } = await startProcess(program, args, { cwd, env: { no_proxy: '*' } }).done
    if (code !== 0) throw new Error(`${program} failed: ${stderr}`)
    return bytes
  }
  await makeClip(join(cwd, 'clip.mp4'), { seconds: 20 })
  const clip = readFileSync(join(cwd, 'clip.mp4'))
  t.ok(clip.lastIndexOf('moov') > clip.length * 0.99)
  const { url: origin } = await startMediaVault(t)
  const { id } = JSON.parse(await run('curl', '-fsS', '--data-binary', '@clip.mp4', `${origin}/media`))
  const url = `${origin}/media/${id}`

  const probe = async (input) => String(await run('ffprobe', '-v', 'error', '-count_packets', '-show_streams', input))
  t.match(await probe(url), /codec_name=h264.*duration=20\.0.*nb_read_packets=200/s)
  t.equal(await probe(url), await probe('clip.mp4'))

  const onePixel = ['-frames:v', '1', '-vf', 'crop=2:2:40:40', '-f', 'rawvideo', '-pix_fmt', 'rgb24', '-']
  t.equal(decodePixelSecond(await run('ffmpeg', '-v', 'error', '-ss', '18.5', '-i', url, ...onePixel)), 18)

  writeFileSync(join(cwd, 'copy.mp4'), clip.subarray(0, 1_234_567))
  const resumed = await run('curl', '-fsS', '-C', '-', '-o', 'copy.mp4', '-w', '%{http_code} %{size_download}', url)
  t.equal(String(resumed), `206 ${clip.length - 1_234_567}`)
  assertSameBytes(t, readFileSync(join(cwd, 'copy.mp4')), clip)
})
