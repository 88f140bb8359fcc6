// A company's own certificate authority is named to AWS tools by AWS_CA_BUNDLE, or by ca_bundle in a profile. The SDK for
// JavaScript reads neither, so this file does.

import { readFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { createSecureContext, getCACertificates } from 'node:tls'
import { quote } from '../../errors.js'

/**
 * @typedef {object} Trust
 * @property {import('node:tls').SecureContext} [secureContext] Undefined if no bundle adds to Node's default authorities.
 * @property {string} certificateAdvice The advice in an error about an untrusted certificate.
 */

/** @param {string} path */
const readOrEmpty = (path) => readFile(path.replace(/^~(?=[/\\])/, homedir()), 'utf8').catch(() => '')

/**
 * @param {string} text An AWS config or credentials file.
 * @param {string} profile
 * @returns {string | undefined}
 */
function parseBundlePath(text, profile) {
  let [section, bundle] = ['', '']
  for (const line of text.split('\n').map((line) => line.replace(/(^|\s)[#;].*/s, '').trim())) {
    section = /^\[\s*(?:profile\s+)?(["']?)(.*?)\1\s*\]$/.exec(line)?.[2] ?? section
    if (section === profile) bundle = /^ca_bundle\s*=\s*(.+)$/i.exec(line)?.[1] ?? bundle
  }
  return bundle || undefined
}

/** @returns {Promise<{ setting: string, path: string } | undefined>} */
async function findBundle() {
  const { AWS_CA_BUNDLE, AWS_PROFILE, AWS_CONFIG_FILE, AWS_SHARED_CREDENTIALS_FILE } = process.env
  if (AWS_CA_BUNDLE) return { setting: 'AWS_CA_BUNDLE', path: AWS_CA_BUNDLE }
  const directory = join(homedir(), '.aws')
  for (const file of [
    AWS_SHARED_CREDENTIALS_FILE || join(directory, 'credentials'),
    AWS_CONFIG_FILE || join(directory, 'config'),
  ]) {
    const path = parseBundlePath(await readOrEmpty(file), AWS_PROFILE || 'default')
    if (path) return { setting: 'ca_bundle in the AWS profile', path }
  }
}

/**
 * The bundle adds to the authorities that Node trusts, and removes none. So a bundle that cannot be read matters only
 * when a certificate is refused, and the advice then says so.
 * @returns {Promise<Trust>}
 */
export async function loadTrust() {
  const bundle = await findBundle()
  if (!bundle) {
    const certificateAdvice =
      "If a private authority signed it, name that authority's PEM file in AWS_CA_BUNDLE, or in ca_bundle in the AWS profile."
    return { certificateAdvice }
  }
  const named = `${bundle.setting} names ${quote(bundle.path)}`
  const certificates = (await readOrEmpty(bundle.path)).replace(/^\uFEFF/, '')
  if (!certificates.includes('-----BEGIN ')) {
    return { certificateAdvice: `${named}, which cannot be read or holds no PEM certificate.` }
  }
  return {
    // `ca` replaces the default authorities.
    secureContext: createSecureContext({ ca: [...getCACertificates('default'), certificates] }),
    certificateAdvice: `${named}, which lacks the authority that signed it. Add that authority to the file.`,
  }
}
