// Generates shell completion scripts from Commander's definitions. A script is static, so completing starts no process.

/** @import { Argument, Command, Option } from 'commander' */

/** @typedef {string[] | 'file' | 'directory' | 'text'} ValueType An array lists the valid values. */
/** @typedef {{ names: string[], description: string, valueType?: ValueType }} Flag A switch has no `valueType`. */
/** @typedef {{ name: string, description: string, flags: Flag[], argumentType?: ValueType }} CommandSpec */

/**
 * @param {Option | Argument} parameter
 * @param {string} placeholder As the help shows it.
 * @returns {ValueType}
 */
function getValueType({ argChoices }, placeholder) {
  if (argChoices) return argChoices
  if (/^dir(ectory)?$/.test(placeholder)) return 'directory'
  return /file|path|key|id$|input|archive|source|destination|directory/.test(placeholder) ? 'file' : 'text'
}

/**
 * @param {Command} command
 * @returns {CommandSpec} Only what the help shows.
 */
function describeCommand(command) {
  const [argument] = command.registeredArguments
  const flags = command
    .createHelp()
    .visibleOptions(command)
    .map((option) => {
      const placeholder = /<(.*)>/.exec(option.flags)?.[1]
      return {
        names: [option.short, option.long].filter((name) => name !== undefined),
        description: option.description.replace(/\s+/g, ' '),
        valueType: placeholder ? getValueType(option, placeholder) : undefined,
      }
    })
  const description = command.summary() || command.description()
  return { name: command.name(), description, flags, argumentType: argument && getValueType(argument, argument.name()) }
}

/** @param {string} text */
const quotePosix = (text) => `'${text.replaceAll("'", `'\\''`)}'`

/** @typedef {(root: CommandSpec, commands: CommandSpec[]) => string} ScriptGenerator */

/** @type {ScriptGenerator} */
function generateBashScript(root, commands) {
  /** @param {ValueType} [type] */
  function formatAction(type = 'text') {
    if (Array.isArray(type)) return `words=${quotePosix(type.join(' '))}`
    return { file: 'compopt -o default', directory: 'compopt -o dirnames', text: ':' }[type]
  }
  /** @param {CommandSpec} command */
  function formatCase({ name, flags, argumentType }) {
    const valueCases = flags
      .filter(({ valueType }) => valueType)
      .map(
        ({ names, valueType }) =>
          `      ${names.map((flag) => `${flag},*`).join(' | ')}) ${formatAction(valueType)} ;;\n`,
      )
    return `    ${name}) case $previous,$current in
${valueCases.join('')}      *,-*) ${formatAction(flags.flatMap(({ names }) => names))} ;;
      *) ${formatAction(argumentType)} ;;
    esac ;;`
  }
  const rootWords = [...commands.map(({ name }) => name), ...root.flags.flatMap(({ names }) => names)]
  return `_${root.name}() {
  local current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD - 1]} words=
  # bash splits --flag=value into three words.
  if [[ $current == = ]]; then current=; elif [[ $previous == = ]]; then previous=\${COMP_WORDS[COMP_CWORD - 2]}; fi
  if ((COMP_CWORD == 1)); then ${formatAction(rootWords)}; else case \${COMP_WORDS[1]} in
${commands.map(formatCase).join('\n')}
  esac; fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -F _${root.name} ${root.name}
`
}

/** @type {ScriptGenerator} */
function generateZshScript(root, commands) {
  /** @param {ValueType} type */
  const formatAction = (type) =>
    Array.isArray(type) ? `(${type.join(' ')})` : { file: '_files', directory: '_files -/', text: ' ' }[type]
  /** @param {Flag} flag */
  const formatFlag = ({ names, description, valueType }) =>
    names.map((name) => {
      const help = `[${description.replace(/[[\]\\:]/g, '\\$&')}]`
      if (!valueType) return name + help
      return `*${name}${name.startsWith('--') ? '=' : '+'}${help}:value:${formatAction(valueType)}`
    })
  /** @type {(flags: Flag[], ...specs: string[]) => string} */
  const formatCall = (flags, ...specs) =>
    ['_arguments -s -S', ...[...flags.flatMap(formatFlag), ...specs].map(quotePosix)].join(' \\\n      ')
  /** @param {CommandSpec} command */
  const formatCase = ({ name, flags, argumentType }) =>
    `    ${name}) ${formatCall(flags, ...(argumentType ? [`*:argument:${formatAction(argumentType)}`] : []))} ;;`
  return `#compdef ${root.name}
_${root.name}() {
  if ((CURRENT == 2)); then
    local -a subcommands=(${commands.map(({ name, description }) => quotePosix(`${name}:${description}`)).join('\n      ')})
    ${formatCall(root.flags, '1:command:{_describe command subcommands}')}
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
${commands.map(formatCase).join('\n')}
  esac
}
# The script is either autoloaded from $fpath or sourced.
if [[ $funcstack[1] == _${root.name} ]]; then _${root.name} "$@"; else compdef _${root.name} ${root.name}; fi
`
}

/** @type {ScriptGenerator} */
function generateFishScript(root, commands) {
  /** @param {string} text */
  const quote = (text) => `'${text.replace(/['\\]/g, '\\$&')}'`
  /** @param {ValueType} type */
  const formatAction = (type) =>
    Array.isArray(type)
      ? `-f -a ${quote(type.join(' '))}`
      : { file: '-F', directory: "-f -a '(__fish_complete_directories)'", text: '-f' }[type]
  /** @param {Flag} flag */
  const formatFlag = ({ names, description, valueType }) =>
    [
      ...names.map((name) => name.replace(/^--?/, (dashes) => (dashes === '-' ? '-s ' : '-l '))),
      ...(valueType ? ['-r', formatAction(valueType)] : []),
      `-d ${quote(description)}`,
    ].join(' ')
  /** @type {(name: string, rules: string[]) => string[]} */
  const formatRules = (name, rules) =>
    rules.map((rule) => `complete -c ${root.name} -n '__${root.name}_is_command ${name}' ${rule}\n`)
  const commandRules = commands.map(({ name, description }) => `-f -a ${name} -d ${quote(description)}`)
  return [
    `function __${root.name}_is_command\n  set -l words (commandline -opc)\n  test "$words[2]" = "$argv[1]"\nend\n`,
    ...formatRules('', [...commandRules, ...root.flags.map(formatFlag)]),
    ...commands.flatMap(({ name, flags, argumentType = 'text' }) =>
      formatRules(name, [...(argumentType === 'file' ? [] : [formatAction(argumentType)]), ...flags.map(formatFlag)]),
    ),
  ].join('')
}

export const GENERATORS = { bash: generateBashScript, zsh: generateZshScript, fish: generateFishScript }

/**
 * @param {keyof typeof GENERATORS} shell
 * @param {Command} program With all of its commands defined.
 * @returns {string}
 */
export const generateCompletionScript = (shell, program) =>
  GENERATORS[shell](describeCommand(program), program.commands.map(describeCommand))
