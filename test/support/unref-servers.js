// A preload that binds every server to a free loopback port, and unrefs it so that the process can exit.
import { Server } from 'node:net'

const { listen } = Server.prototype
Server.prototype.listen = function (...args) {
  return listen.call(this, 0, '127.0.0.1', ...args.filter((arg) => typeof arg === 'function')).unref()
}
