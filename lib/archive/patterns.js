// Matches paths against tar's patterns: `*` for anything, slashes included, `?` and `[...]` for one character, and a
// backslash to escape the next character.
//
// A regular expression would backtrack exponentially on a pattern with several stars. Instead, all patterns form one
// nondeterministic automaton, which reads a path once and tracks the set of active states. The time is at most the path
// length times the total pattern length. Patterns with a common prefix share states, so in practice a thousand patterns
// cost little more than ten.

import { normalizePath } from '../fs/names.js'

/** @typedef {(character: string) => boolean} CharacterTest */

/** One token of a pattern: an escaped character, a set in brackets, one or more stars, or any other character. */
const TOKEN = /\\.|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]])*\]|\*+|./gsu
/** One member of a set: a named class, or a character that may start a range. */
const SET_MEMBER = /\[:([a-z]+):\]|\\?(.)(?:-\\?(.))?/gsu
/** Brackets that hold only a word also match themselves, so `[id].js` finds the file of that name. */
const BRACKETED_WORD = /^\[(?!!)[^-*+?.^${}()|[\]\\]+\]$/

/** @type {Map<string, RegExp>} */
const CLASSES = new Map(
  Object.entries({
    alnum: /[a-zA-Z0-9]/,
    alpha: /[a-zA-Z]/,
    ascii: /\p{ASCII}/u,
    blank: /[ \t]/,
    cntrl: /[^ -~\x80-\uffff]/,
    digit: /\d/,
    graph: /[!-~]/,
    lower: /[a-z]/,
    print: /[ -~]/,
    punct: /[!-/:-@[-`{-~]/,
    space: /[ \t\r\n\v\f]/,
    upper: /[A-Z]/,
    word: /\w/,
    xdigit: /[A-Fa-f0-9]/,
  }),
)

/** @type {(character: string) => number} */
const getCodePoint = (character) => character.codePointAt(0) ?? 0

/**
 * @param {string} token A set, with its brackets.
 * @returns {CharacterTest}
 */
function parseSet(token) {
  const isNegated = /^\[[!^]/.test(token)
  const members = [...token.slice(isNegated ? 2 : 1, -1).matchAll(SET_MEMBER)]
  /** @type {CharacterTest[]} */
  const tests = members.map(([, className, first, last = first]) => {
    if (className) return (character) => Boolean(CLASSES.get(className)?.test(character))
    return (character) =>
      getCodePoint(character) >= getCodePoint(first) && getCodePoint(character) <= getCodePoint(last)
  })
  /** @type {CharacterTest} */
  const isMember = (character) => tests.some((test) => test(character))
  return isNegated ? (character) => character !== '/' && !isMember(character) : isMember
}

/** An automaton state, shared by one or more patterns. */
class State {
  /** @type {Map<string, State>} Transitions on literal characters. */
  literalEdges = new Map()
  /** @type {{ token: string, test: CharacterTest, next: State }[]} Transitions on `?` and on sets. */
  wildcardEdges = []
  /** @type {State | undefined} The transition on `*`. */
  star
  /** Whether this state follows `*`, and so loops on any character. */
  isAfterStar = false
  /** @type {string[]} The patterns that end here. */
  patterns = []
  /** The last step at which this state was activated. Prevents duplicates in the active set. */
  step = 0

  /** @param {string} character */
  #getLiteralTarget(character) {
    const next = this.literalEdges.get(character) ?? new State()
    this.literalEdges.set(character, next)
    return next
  }

  /** @param {string} token A question mark or a set. */
  #getWildcardTarget(token) {
    const existingEdge = this.wildcardEdges.find((edge) => edge.token === token)
    if (existingEdge) return existingEdge.next
    const next = new State()
    this.wildcardEdges.push({ token, test: token === '?' ? (character) => character !== '/' : parseSet(token), next })
    if (BRACKETED_WORD.test(token)) {
      // The word gets states of its own, so that no other pattern can continue from them.
      const bracketState = new State()
      this.wildcardEdges.push({ token, test: (character) => character === '[', next: bracketState })
      const wordEndState = [...token.slice(1, -1)].reduce(
        (state, character) => state.#getLiteralTarget(character),
        bracketState,
      )
      wordEndState.literalEdges.set(']', next)
    }
    return next
  }

  /**
   * @param {string} token
   * @returns {State} The state after `token`, created if missing.
   */
  getNextState(token) {
    if (token[0] === '*') return (this.star ??= Object.assign(new State(), { isAfterStar: true }))
    if (token === '?' || (token[0] === '[' && token.length > 1)) return this.#getWildcardTarget(token)
    return this.#getLiteralTarget(token[0] === '\\' && token.length > 1 ? token.slice(1) : token)
  }
}

/** @type {(pattern: string) => string[]} Empty brackets are literal characters. */
const tokenizePattern = (pattern) =>
  (normalizePath(pattern.normalize()).match(TOKEN) ?? []).flatMap((token) =>
    /^\[[!^]?\]$/.test(token) ? [...token] : token,
  )

/** A pattern matches complete path components. It may start at any depth, unless it begins with `/` or `./`. */
export class Patterns {
  #anchoredRoot = new State()
  #unanchoredRoot = new State()
  #step = 0

  /**
   * @param {string[]} patterns
   * @param {{ anchored?: boolean }} [options] With `anchored`, every pattern matches only from the start of a path.
   */
  constructor(patterns, { anchored = false } = {}) {
    this.isEmpty = patterns.length === 0
    for (const pattern of patterns) {
      const start = anchored || /^\.?\//.test(pattern) ? this.#anchoredRoot : this.#unanchoredRoot
      const end = tokenizePattern(pattern).reduce((state, token) => state.getNextState(token), start)
      end.patterns.push(pattern)
    }
  }

  /**
   * @param {State | undefined} state
   * @param {State[]} states The active set of the current step.
   */
  #activateState(state, states) {
    // `*` may match the empty string, so activating a state also activates its star transition.
    for (; state && state.step !== this.#step; state = state.star) {
      state.step = this.#step
      states.push(state)
    }
  }

  /**
   * @param {string} path In Unicode's form NFC.
   * @param {{ matchAncestors?: boolean }} [options] With `matchAncestors`, a match on an ancestor directory also counts.
   * @returns {string[]} The patterns that match. One may be listed more than once.
   */
  findMatches(path, { matchAncestors = false } = {}) {
    if (this.isEmpty) return []
    /** @type {string[]} */
    const matchedPatterns = []
    /** @type {State[]} */
    let states = []
    this.#step++
    this.#activateState(this.#anchoredRoot, states)
    this.#activateState(this.#unanchoredRoot, states)
    for (const character of path) {
      /** @type {State[]} */
      const nextStates = []
      this.#step++
      for (const state of states) {
        if (matchAncestors && character === '/') matchedPatterns.push(...state.patterns)
        if (state.isAfterStar) this.#activateState(state, nextStates)
        this.#activateState(state.literalEdges.get(character), nextStates)
        for (const { test, next } of state.wildcardEdges) if (test(character)) this.#activateState(next, nextStates)
      }
      if (character === '/') this.#activateState(this.#unanchoredRoot, nextStates)
      states = nextStates
    }
    for (const state of states) matchedPatterns.push(...state.patterns)
    return matchedPatterns
  }

  /**
   * @param {string} path
   * @param {{ matchAncestors?: boolean }} [options]
   */
  matches(path, options) {
    return this.findMatches(path, options).length > 0
  }
}
