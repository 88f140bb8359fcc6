import { existsSync, readFileSync } from 'node:fs'
import { availableParallelism, cpus, totalmem, type } from 'node:os'
import { getProgramVersion } from './children.js'
import { GiB } from './plaintext.js'

const PROGRAMS = ['age', 'rclone']
const PACKAGES = ['age-encryption', '@aws-crypto/client-node', 'sodium-native', 'express', '@tus/file-store']

/**
 * @param {string} name
 * @returns {string | undefined}
 */
export function getPackageVersion(name) {
  const manifest = new URL(`../../node_modules/${name}/package.json`, import.meta.url)
  return existsSync(manifest) ? JSON.parse(readFileSync(manifest, 'utf8')).version : undefined
}

/** Returns the hardware and versions of a run. The result is published, so it contains no host name or path. */
export function describeMachine() {
  const versions = [
    ...PROGRAMS.map((name) => [name, getProgramVersion(name)?.match(/\d+\.\d+\.\d+/)?.[0]]),
    ...PACKAGES.map((name) => [name, getPackageVersion(name)]),
  ]
  return {
    processor: cpus()[0].model.trim(),
    cores: availableParallelism(),
    memoryGiB: Math.round(totalmem() / GiB),
    system: `${type()} ${process.arch}`,
    node: process.versions.node,
    openssl: process.versions.openssl,
    /** @type {Record<string, string>} */
    peers: Object.fromEntries(versions.map(([name, version]) => [name, version ?? 'missing'])),
  }
}
