// `npm run test:full`: everything that needs servers, a browser or other programs. It installs what is missing.
import { execFileSync } from 'node:child_process'
import { findOnPath } from './conda.js'
import { startAllServers } from './servers.js'
import { CEPH_PROGRAMS } from './servers/ceph.js'
import { reportTotals, runFiles, listTestFiles } from './suite.js'

/** Programs, and the Debian packages that hold them. */
const PROGRAMS = {
  'firefox-esr': 'firefox-esr',
  bsdtar: 'libarchive-tools',
  zstd: 'zstd',
  chromium: 'chromium',
  ffmpeg: 'ffmpeg',
  ffprobe: 'ffmpeg',
  curl: 'curl',
  fish: 'fish',
  zsh: 'zsh',
  git: 'git',
  tar: 'tar',
  openssl: 'openssl',
  'ssh-keygen': 'openssh-client',
  'age-keygen': 'age',
  setfacl: 'acl',
  setfattr: 'attr',
  setcap: 'libcap2-bin',
  'qemu-aarch64-static': 'qemu-user-static',
  ...CEPH_PROGRAMS,
}

function installPrograms() {
  const missing = Object.keys(PROGRAMS).filter(
    (name) => !findOnPath(name) && !(name === 'chromium' && process.env.CHROMIUM),
  )
  if (missing.length === 0) return
  if (!findOnPath('apt-get'))
    throw new Error(`Install ${missing.join(', ')} and try again. CHROMIUM may name a browser.`)
  const [program, ...prefix] = process.getuid() === 0 ? ['apt-get'] : ['sudo', 'apt-get']
  const options = { stdio: 'inherit', env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } }
  execFileSync(program, [...prefix, 'update', '-qq'], options)
  const packages = new Set(missing.map((name) => PROGRAMS[name]))
  execFileSync(program, [...prefix, 'install', '-qq', '-y', '--no-install-recommends', ...packages], options)
}

const files = listTestFiles({ full: true })
const needsServers = (file) => file.endsWith('.servers.test.js')
installPrograms()

const servers = files.some(needsServers) ? await startAllServers() : undefined
const getEnv = (file) => (needsServers(file) ? servers.env : undefined)
reportTotals(await runFiles(files, { getEnv }).finally(() => servers?.stop()))
