import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { chromium } from 'playwright-core'
import { findOnPath } from './conda.js'

const CHROMIUM_EXECUTABLES = ['chromium', 'chromium-browser', 'google-chrome']
/** Replaces Playwright's 30 s, because some actions wait several seconds for a page's own timers. */
const ACTION_TIMEOUT_MS = 120_000

/** Disables Chromium's background network requests, so that a test contacts only its own servers. */
const CHROMIUM_FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
]

/** Starts a headless Chromium: the one that CHROMIUM names, or the first on PATH. The caller closes it. */
export async function launchBrowser() {
  const executablePath = process.env.CHROMIUM || CHROMIUM_EXECUTABLES.map((name) => findOnPath(name)).find(Boolean)
  if (!executablePath) throw new Error('Chromium is not on PATH. Install it, or set CHROMIUM to its path.')
  const browser = await chromium.launch({ executablePath, args: CHROMIUM_FLAGS })
  return browser.on('context', (context) => context.setDefaultTimeout(ACTION_TIMEOUT_MS))
}

/** Disables telemetry, updates, connectivity probes and blocklists. Service worker timeouts keep their defaults. */
const FIREFOX_PREFERENCES = {
  'app.normandy.enabled': false,
  'app.update.disabledForTesting': true,
  'app.update.enabled': false,
  'browser.aboutwelcome.enabled': false,
  'browser.newtabpage.enabled': false,
  'browser.preonboarding.enabled': false,
  'browser.region.network.url': '',
  'browser.safebrowsing.downloads.enabled': false,
  'browser.safebrowsing.malware.enabled': false,
  'browser.safebrowsing.phishing.enabled': false,
  'browser.safebrowsing.update.enabled': false,
  'browser.search.update': false,
  'browser.shell.checkDefaultBrowser': false,
  'browser.startup.homepage_override.mstone': 'ignore',
  'datareporting.healthreport.uploadEnabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  'dom.push.connection.enabled': false,
  'extensions.getAddons.cache.enabled': false,
  'extensions.systemAddon.update.enabled': false,
  'extensions.update.enabled': false,
  'media.gmp-manager.updateEnabled': false,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'network.dns.disabled': true,
  'network.proxy.allow_bypass': false,
  'network.proxy.failover_direct': false,
  'network.trr.mode': 5,
  'termsofuse.bypassNotification': true,
  'toolkit.telemetry.enabled': false,
  'toolkit.telemetry.unified': false,
}

/**
 * Opens pages in a headless Firefox: the one that FIREFOX names, or the first on PATH. Playwright cannot drive a stock
 * Firefox, so the pages must run by themselves and report to their server.
 * @param {string[]} urls
 * @param {Record<string, unknown>} [preferences]
 * @returns {Promise<{ close: () => Promise<void> }>}
 */
export async function launchFirefox(urls, preferences) {
  const program = process.env.FIREFOX || findOnPath('firefox-esr') || findOnPath('firefox')
  if (!program) throw new Error('Firefox is not on PATH. Install it, or set FIREFOX to its path.')
  // Any request that the preferences do not disable goes to this proxy, which closes the connection. Firefox never
  // uses a proxy for loopback.
  const proxy = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1')
  await once(proxy, 'listening')
  const { port } = /** @type {import('node:net').AddressInfo} */ (proxy.address())
  const settings = {
    ...FIREFOX_PREFERENCES,
    'network.proxy.type': 1,
    'network.proxy.http': '127.0.0.1',
    'network.proxy.http_port': port,
    'network.proxy.ssl': '127.0.0.1',
    'network.proxy.ssl_port': port,
    ...preferences,
  }
  const profile = mkdtempSync(join(tmpdir(), 'chunkcrypt-firefox-'))
  const lines = Object.entries(settings).map((pair) => `user_pref(${JSON.stringify(pair).slice(1, -1)});\n`)
  writeFileSync(join(profile, 'user.js'), lines.join(''))
  const firefox = spawn(program, ['--headless', '--no-remote', '--profile', profile, ...urls], {
    env: { ...process.env, HOME: profile, MOZ_CRASHREPORTER_DISABLE: '1' },
    stdio: 'ignore',
  })
  const exited = once(firefox, 'exit')
  return {
    async close() {
      firefox.kill()
      await exited
      proxy.close()
      rmSync(profile, { recursive: true, force: true, maxRetries: 10 })
    },
  }
}

/** @type {(page: import('playwright-core').Page, selector: string, hasText: string | RegExp) => Promise<void>} */
export const waitForText = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor()
