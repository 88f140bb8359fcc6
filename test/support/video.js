import { execFile } from 'node:child_process'
import { promisify } from 'node:util'

/** Red, green and blue each have four levels, so the colour of a frame encodes its second in base 4. */
const LEVEL_STEP = 85
const MAX_SECONDS = 64

/**
 * Writes an H.264 MP4 whose left half has a colour that encodes the second. The right half is noise, which makes the
 * file about 300 KB per second: large enough that a player must seek. The index is at the end.
 */
export async function makeClip(path, { seconds = 30 } = {}) {
  if (seconds > MAX_SECONDS) throw new RangeError(`"seconds" must be at most ${MAX_SECONDS}, but got ${seconds}`)
  const formatDigitExpression = (weight) => `'${LEVEL_STEP}*mod(floor(T/${weight}),4)'`
  const graph = [
    `color=s=2x2:r=10:d=${seconds},format=gbrp,geq=r=${formatDigitExpression(1)}:g=${formatDigitExpression(4)}:b=${formatDigitExpression(16)},scale=160:180,format=yuv420p[time]`,
    `color=gray:s=160x180:r=10:d=${seconds},format=yuv420p,noise=alls=80:allf=t[noise]`,
    '[time][noise]hstack',
  ].join(';')
  await promisify(execFile)('ffmpeg', [
    ...['-v', 'error', '-y', '-filter_complex', graph],
    ...['-c:v', 'libx264', '-preset', 'ultrafast', '-qp', '20', '-g', '10', '-colorspace', 'smpte170m'],
    path,
  ])
}

/** Decodes the second from a pixel in the left half of a clip. */
export function decodePixelSecond([red, green, blue]) {
  const [ones, fours, sixteens] = [red, green, blue].map((level) => Math.round(level / LEVEL_STEP))
  return ones + 4 * fours + 16 * sixteens
}

/** Seeks `video`, a Playwright locator, to `time`, and returns the second that the displayed frame encodes. */
export async function readDisplayedSecond(video, time) {
  const pixel = await video.evaluate(async (element, time) => {
    element.pause()
    await new Promise((resolve, reject) => {
      element.addEventListener('error', () => reject(new Error(element.error.message)))
      const onFrame = (_, { mediaTime }) =>
        Math.abs(mediaTime - time) < 0.2 ? resolve() : element.requestVideoFrameCallback(onFrame)
      element.requestVideoFrameCallback(onFrame)
      element.currentTime = time
    })
    const context = element.ownerDocument.createElement('canvas').getContext('2d')
    context.drawImage(element, 0, 0, 100, 100)
    return [...context.getImageData(20, 50, 1, 1).data]
  }, time)
  return decodePixelSecond(pixel)
}
