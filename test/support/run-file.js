// Runs the test file that is its argument, and makes it fail on any process warning that the test does not listen for.
// `start` in cli.js passes the warnings of child processes on to here.
import asyncHooks from 'node:async_hooks'
import { syncBuiltinESMExports } from 'node:module'
import { resolve } from 'node:path'
import { pathToFileURL } from 'node:url'

const printers = process.listeners('warning')
let warned = false

function noteWarning() {
  warned ||= process.listeners('warning').every((listener) => listener === noteWarning || printers.includes(listener))
}

// This goes first, since a listener that was added with `once` is gone by the time that later ones run.
process.prependListener('warning', noteWarning)
process.on('exit', () => {
  if (!warned) return
  console.error('This file fails because of the process warning above.')
  process.exitCode = 1
})

// tap follows every promise with async hooks, so as to tell which test a stray error belongs to. That doubles the time of
// our tests. Without the hooks such an error still fails the file, and running the file directly tells the test.
const { createHook } = asyncHooks
asyncHooks.createHook = () => createHook({})
syncBuiltinESMExports()

process.argv.splice(1, 2, resolve(process.argv[2]))
await import(pathToFileURL(process.argv[1]))
