package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	takesNextWord = "takes-next-word"
	flagsAnywhere = "flags-anywhere"
	ownFlags      = "own-flags"
)

// FlagsAnywhere lets flags follow other words. Otherwise the first other word ends
// them, as it must where it starts a workload's command line.
func FlagsAnywhere(cmd *cobra.Command) { cmd.Annotations = map[string]string{flagsAnywhere: ""} }

// SubcommandsAfterFlags is for a command that has both a workload and subcommands. Its first other word
// may name a subcommand, which then gets the flags before it. Those in own mean something else there, and are refused.
func SubcommandsAfterFlags(cmd *cobra.Command, own ...string) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[ownFlags] = strings.Join(own, " ")
}

// OptionalValue lets a flag stand alone, when it means value, or take a value that
// is attached to it: -z, -z3, --compression-level=3.
func OptionalValue(cmd *cobra.Command, name, value string) {
	cmd.Flags().Lookup(name).NoOptDefVal = value
}

// OptionalWord is OptionalValue for a flag that also takes the next word, unless
// that starts with a dash: -g, -g folded.
func OptionalWord(cmd *cobra.Command, name, value string) {
	OptionalValue(cmd, name, value)
	cmd.Flags().Lookup(name).Annotations = map[string][]string{takesNextWord: nil}
}

// NoArgs refuses arguments that are not flags.
func NoArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return Usagef("unexpected argument %q", args[0])
	}
	return nil
}

// rewrite turns perf's syntax into pflag's: abbreviated and negated long flags,
// optional values, and flags that end at the first other word.
func rewrite(root *cobra.Command, args []string) (*cobra.Command, []string, error) {
	args, err := takeLeading(root, args)
	if err != nil {
		return root, nil, err
	}
	cmd, path := root, 0
	for ; path < len(args); path++ {
		i := slices.IndexFunc(cmd.Commands(), func(c *cobra.Command) bool {
			return c.Name() == args[path] || c.HasAlias(args[path])
		})
		if i < 0 {
			break
		}
		cmd = cmd.Commands()[i]
	}
	own, afterFlags := cmd.Annotations[ownFlags]
	if cmd.HasSubCommands() && cmd != root && !afterFlags {
		if moved, ok := subcommandFirst(cmd, args[path:]); ok {
			return rewrite(root, slices.Concat(args[:path], moved))
		}
	}
	if cmd == root {
		return cmd, args, refuseCommand(root, args)
	}
	cmd.InitDefaultHelpFlag()
	p := parser{cmd: cmd, rest: args[path:], out: slices.Clone(args[:path])}
	_, anywhere := cmd.Annotations[flagsAnywhere]
	var words []string
	for len(p.rest) > 0 {
		arg := p.rest[0]
		p.rest = p.rest[1:]
		var err error
		switch isWord := arg == "-" || !strings.HasPrefix(arg, "-"); {
		case arg == "--":
			words, p.rest = append(words, p.rest...), nil
		case isWord && afterFlags && hasSubcommand(cmd, arg):
			if err := p.refuseOwn(own, arg); err != nil {
				return cmd, nil, err
			}
			typed := args[path : len(args)-len(p.rest)-1]
			return rewrite(root, slices.Concat(args[:path], []string{arg}, typed, p.rest))
		case isWord && anywhere:
			words = append(words, arg)
		case isWord:
			words, p.rest = append([]string{arg}, p.rest...), nil
		case strings.HasPrefix(arg, "--"):
			err = p.long(arg[2:])
		default:
			err = p.short(arg[1:])
		}
		if err != nil {
			return cmd, nil, err
		}
	}
	return cmd, slices.Concat(p.out, []string{"--"}, words), nil
}

// subcommandFirst turns perf's "sched -i FILE latency" into "sched latency -i FILE".
func subcommandFirst(cmd *cobra.Command, args []string) ([]string, bool) {
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == "-i" || args[i] == "--input":
			i++
		case hasSubcommand(cmd, args[i]):
			return slices.Concat(args[i:i+1], args[:i], args[i+1:]), true
		case !strings.HasPrefix(args[i], "-") || args[i] == "--":
			return nil, false
		}
	}
	return nil, false
}

func hasSubcommand(cmd *cobra.Command, name string) bool {
	return slices.ContainsFunc(cmd.Commands(), func(c *cobra.Command) bool { return c.Name() == name })
}

type parser struct {
	cmd       *cobra.Command
	rest, out []string
}

// refuseOwn fails if one of some flags has come before a subcommand.
func (p *parser) refuseOwn(names, subcommand string) error {
	for name := range strings.FieldsSeq(names) {
		if slices.ContainsFunc(p.out, func(flag string) bool { return strings.HasPrefix(flag+"=", "--"+name+"=") }) {
			return Usagef("--%s cannot come before %s, where it may mean something else", name, subcommand)
		}
	}
	return nil
}

func isSwitch(f *pflag.Flag) bool { return f.Value.Type() == "bool" || f.Value.Type() == "count" }

func (p *parser) short(letters string) error {
	for letters != "" {
		letter := letters[:1]
		letters = letters[1:]
		f := p.cmd.Flags().ShorthandLookup(letter)
		switch {
		case f == nil:
			return p.refuseShort(letter)
		case !isSwitch(f):
			return p.value(f, "-"+letter, letters, letters != "")
		}
		p.out = append(p.out, "--"+f.Name)
	}
	return nil
}

func (p *parser) long(arg string) error {
	typed, value, hasValue := strings.Cut(arg, "=")
	name, negated, err := p.resolve(typed)
	if err != nil {
		return err
	}
	f := p.cmd.Flags().Lookup(name)
	switch {
	case f == nil:
		return p.lacks("--" + name)
	case hasValue && (negated || isSwitch(f)):
		return Usagef("--%s takes no value", typed)
	case negated && f.Value.Type() == "bool":
		p.out = append(p.out, "--"+name+"=false")
	case negated && isSwitch(f):
		p.out = append(p.out, "--"+name+"=0")
	case negated:
		return Usagef("--%s cannot be negated: leave it out", name)
	case isSwitch(f):
		p.out = append(p.out, "--"+name)
	default:
		return p.value(f, "--"+name, value, hasValue)
	}
	return nil
}

func (p *parser) value(f *pflag.Flag, typed, value string, attached bool) error {
	_, takesWord := f.Annotations[takesNextWord]
	switch {
	case attached:
	case len(p.rest) > 0 && (f.NoOptDefVal == "" || takesWord && !strings.HasPrefix(p.rest[0], "-")):
		value, p.rest = p.rest[0], p.rest[1:]
	case f.NoOptDefVal != "":
		value = f.NoOptDefVal
	case AsPerf() && strings.HasPrefix(typed, "--"):
		return Usagef("Error: option `%s' requires a value", f.Name)
	case AsPerf():
		return Usagef("Error: switch `%s' requires a value", f.Shorthand)
	default:
		return Usagef("%s needs a value", typed)
	}
	p.out = append(p.out, "--"+f.Name+"="+value)
	return nil
}

// resolve finds the flag that typed names, abbreviates or negates. Only perf's own
// flags can be abbreviated, and those that we lack count too, so an abbreviation
// keeps its meaning when a later release adds a flag.
func (p *parser) resolve(typed string) (name string, negated bool, err error) {
	opposite := func(name string) string {
		if plain, ok := strings.CutPrefix(name, "no-"); ok {
			return plain
		}
		return "no-" + name
	}
	for i, name := range []string{typed, opposite(typed)} {
		if p.cmd.Flags().Lookup(name) != nil {
			return name, i == 1, nil
		}
	}
	var matches []string
	for _, f := range PerfFlags(p.cmd) {
		if f.Long == "" {
			continue
		}
		if f.Long == typed || opposite(f.Long) == typed {
			return f.Long, f.Long != typed, nil
		}
		if strings.HasPrefix(f.Long, typed) {
			matches = append(matches, f.Long)
		} else if strings.HasPrefix(opposite(f.Long), typed) && !strings.HasPrefix("no-", typed) {
			matches = append(matches, opposite(f.Long))
		}
	}
	switch len(matches) {
	case 0:
		return "", false, Usagef("unknown flag --%s", typed)
	case 1:
		return p.resolve(matches[0])
	}
	return "", false, Usagef("--%s is ambiguous: it could be --%s", typed, strings.Join(matches, " or --"))
}

func (p *parser) refuseShort(letter string) error {
	for _, f := range PerfFlags(p.cmd) {
		switch {
		case f.Short != letter:
		case f.Long == "":
			return p.lacks("-" + letter)
		default:
			return p.lacks("-" + letter + " (--" + f.Long + ")")
		}
	}
	return Usagef("unknown flag -%s", letter)
}

func (p *parser) lacks(flag string) error {
	return Usagef("%s is a flag of perf %s that sideband does not have", flag, PerfName(p.cmd))
}

// refuseCommand explains a first word that names none of root's commands.
func refuseCommand(root *cobra.Command, args []string) error {
	addedByCobra := []string{"help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}
	if len(args) == 0 || strings.HasPrefix(args[0], "-") || slices.Contains(addedByCobra, args[0]) {
		return nil
	}
	if slices.Contains(strings.Fields(perfCommands), args[0]) {
		return Usagef("%s is a command of perf that sideband does not have", args[0])
	}
	root.SuggestionsMinimumDistance = 2
	if near := root.SuggestionsFor(args[0]); args[0] != "" && len(near) > 0 {
		return Usagef("unknown command %q. Did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return Usagef("unknown command %q", args[0])
}
