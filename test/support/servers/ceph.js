// Ceph's object gateway, which many hosted S3 services run. The cluster is minimal: one monitor, one in-memory OSD,
// and the gateway.
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { findOnPath } from '../conda.js'
import { LOOPBACK, findFreePorts, createServerDirectory, startDaemon } from './daemon.js'
import { createReadinessProbe, createS3Env } from './s3.js'

/** The programs that a cluster needs, and the Debian packages that hold them. */
export const CEPH_PROGRAMS = { 'ceph-mon': 'ceph-mon', 'ceph-osd': 'ceph-osd', radosgw: 'radosgw' }

/** Credentials of the user "guest", who has only the permissions in a bucket's policy. The default user is "owner". */
export const CEPH_GUEST = { AWS_ACCESS_KEY_ID: 'made-up-guest-key', AWS_SECRET_ACCESS_KEY: 'made-up-guest-secret' }

const COMMAND_TIMEOUT_MS = 120_000

/** @param {{ cluster: string, directory: string, monitor: string, gatewayPort: number }} settings */
const formatCephConfig = ({ cluster, directory, monitor, gatewayPort }) => `[global]
fsid = ${cluster}
mon_host = [${monitor}]
public_addr = ${LOOPBACK}
cluster_addr = ${LOOPBACK}
ms_bind_msgr1 = false
ms_mon_client_mode = crc
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
run_dir = ${directory}
crash_dir = ${directory}
admin_socket =
log_file =
mon_cluster_log_file = /dev/null
mon_data = ${directory}/monitor/data
mon_data_avail_crit = 1
mon_allow_pool_size_one = true
# The gateway makes several pools as it starts, and each waits for a few of the monitor's decisions.
paxos_propose_interval = 0.02
paxos_min_wait = 0.01
osd_data = ${directory}/disk/data
osd_objectstore = memstore
memstore_device_bytes = 4000000000
osd_crush_chooseleaf_type = 0
osd_pool_default_size = 1
osd_pool_default_min_size = 1
osd_pool_default_pg_num = 1
osd_pool_default_pgp_num = 1
osd_pool_default_pg_autoscale_mode = off
rgw_data = ${directory}/gateway/data
rgw_frontends = beast endpoint=${LOOPBACK}:${gatewayPort}
rgw_thread_pool_size = 16
# Deleted objects are garbage-collected within seconds, not hours.
rgw_gc_obj_min_wait = 10
rgw_gc_processor_period = 5
rgw_gc_processor_max_time = 5
rgw_gc_max_objs = 2
`

/**
 * Starts Ceph. `restart` restarts only the gateway, because the in-memory OSD would lose its data.
 * @returns {Promise<import('./daemon.js').Server>}
 */
export async function startCeph() {
  if (!Object.keys(CEPH_PROGRAMS).every(findOnPath)) {
    const packages = Object.values(CEPH_PROGRAMS).join(' ')
    throw new Error(`Ceph is not installed. Run "npm run test:full", or install the Debian packages ${packages}.`)
  }
  const [gatewayPort, monitorPort] = await findFreePorts(2)
  const directory = createServerDirectory('ceph')
  const cluster = randomUUID()
  const monitor = `v2:${LOOPBACK}:${monitorPort}`
  const env = createS3Env(gatewayPort)
  const options = { env: { PATH: process.env.PATH, HOME: directory, CEPH_CONF: join(directory, 'ceph.conf') } }
  for (const name of ['monitor', 'disk', 'gateway']) mkdirSync(join(directory, name, 'data'), { recursive: true })
  writeFileSync(options.env.CEPH_CONF, formatCephConfig({ cluster, directory, monitor, gatewayPort }))

  /** @type {(program: string, ...args: string[]) => Promise<unknown>} */
  const run = (program, ...args) => promisify(execFile)(program, args, { ...options, timeout: COMMAND_TIMEOUT_MS })
  /** @type {import('./daemon.js').Server[]} */
  const daemons = []
  /**
   * @param {string} name
   * @param {string[]} command
   * @param {() => Promise<void>} [probe]
   */
  async function start(name, [program, ...args], probe = async () => {}) {
    const daemonConfig = { program, args: [...args, '-f'], directory: join(directory, name), env, options, probe }
    daemons.push(await startDaemon({ ...daemonConfig, stopSignal: 'SIGKILL' }))
    return daemons[daemons.length - 1]
  }
  async function stop() {
    await Promise.all(daemons.map((daemon) => daemon.stop()))
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 })
  }

  try {
    const [map, disk] = [join(directory, 'monmap'), randomUUID()]
    await run('monmaptool', '--create', '--fsid', cluster, '--addv', 'a', `[${monitor}]`, map)
    await run('ceph-mon', '-i', 'a', '--mkfs', '--monmap', map)
    await start('monitor', ['ceph-mon', '-i', 'a', '--public-addr', monitor])
    // Each of these commands blocks until the daemons started before it respond.
    await run('ceph', 'osd', 'new', disk)
    await run('ceph-osd', '-i', '0', '--mkfs', '--osd-uuid', disk)
    await start('disk', ['ceph-osd', '-i', '0'])
    for (const [user, keys] of Object.entries({ owner: env, guest: CEPH_GUEST })) {
      const credentials = ['--access-key', keys.AWS_ACCESS_KEY_ID, '--secret', keys.AWS_SECRET_ACCESS_KEY]
      await run('radosgw-admin', 'user', 'create', '--uid', user, '--display-name', user, ...credentials)
    }
    const gateway = await start('gateway', ['radosgw', '-n', 'client.gateway'], createReadinessProbe(env))
    return { env, restart: gateway.restart, stop }
  } catch (error) {
    await stop()
    throw error
  }
}
