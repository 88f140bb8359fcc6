// Makes a long video out of sample.mp4, so that the repository needs no large file. An app of your own needs none of it.

const CONTAINERS = ['moov', 'trak', 'mdia', 'minf', 'stbl']

/**
 * An MP4 is a tree of boxes, each of which starts with its length and its type.
 * @param {Buffer} bytes
 * @returns {Generator<[type: string, body: Buffer]>}
 */
function* parseBoxes(bytes) {
  for (let offset = 0; offset < bytes.length; offset += bytes.readUInt32BE(offset)) {
    yield [
      bytes.toString('latin1', offset + 4, offset + 8),
      bytes.subarray(offset + 8, offset + bytes.readUInt32BE(offset)),
    ]
  }
}

/** @param {number[]} numbers */
const toWords = (numbers) => Buffer.from(Uint32Array.from(numbers).buffer).swap32()
/** @param {Buffer} bytes */
const fromWords = (bytes) => Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readUInt32BE(4 * index))
/** @type {(type: string, length: number) => Buffer} */
const encodeBoxHeader = (type, length) => Buffer.concat([toWords([8 + length]), Buffer.from(type)])
/** @type {(type: string, body: Buffer) => Buffer} */
const encodeBox = (type, body) => Buffer.concat([encodeBoxHeader(type, body.length), body])

/**
 * @param {Buffer} clip As make-sample.sh writes it.
 * @param {number} times
 * @returns {Buffer[]} The buffers of an MP4 that repeats `clip` `times` times.
 */
export function loopMp4(clip, times) {
  const { ftyp, moov, mdat } = Object.fromEntries(parseBoxes(clip))
  let [frameCount, dataStart] = [0, 0]
  /** @type {(index: number) => (words: number[]) => number[]} */
  const multiplyWord = (index) => (words) => words.with(index, words[index] * times)
  /** @type {(callback: (iteration: number) => number[]) => number[]} */
  const repeatWords = (callback) => Array.from({ length: times }, (_, iteration) => callback(iteration)).flat()

  /** @type {Record<string, (words: number[]) => number[]>} */
  const edits = {
    // The durations of the movie, the track and its media.
    mvhd: multiplyWord(4),
    tkhd: multiplyWord(5),
    mdhd: multiplyWord(4),
    // The number of frames, the key frames, the frames in the chunk, each frame's size, and where the chunk starts.
    stts: (words) => words.with(2, (frameCount = words[2]) * times),
    stss: ([flags, count, ...keys]) =>
      [flags, count * times].concat(repeatWords((n) => keys.map((key) => key + n * frameCount))),
    stsc: multiplyWord(3),
    stsz: ([flags, fixed, count, ...sizes]) => [flags, fixed, count * times].concat(repeatWords(() => sizes)),
    stco: (words) => words.with(2, dataStart),
  }
  /** @type {(type: string, body: Buffer) => Buffer} */
  function rewriteBox(type, body) {
    if (CONTAINERS.includes(type))
      return encodeBox(type, Buffer.concat([...parseBoxes(body)].map((child) => rewriteBox(...child))))
    return encodeBox(type, type in edits ? toWords(edits[type](fromWords(body))) : body)
  }

  const encodePrefix = () =>
    Buffer.concat([encodeBox('ftyp', ftyp), rewriteBox('moov', moov), encodeBoxHeader('mdat', mdat.length * times)])
  dataStart = encodePrefix().length
  return [encodePrefix(), ...Array(times).fill(mdat)]
}
