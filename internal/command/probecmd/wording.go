package probecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// asPerf chooses the words that scripts look for, if sideband was run as perf.
func asPerf(perfs, ours string) string {
	if cli.AsPerf() {
		return perfs
	}
	return ours
}

// An existsError reports the name of an event that is taken.
type existsError struct{ group, name string }

func (e *existsError) Error() string {
	return fmt.Sprintf("the event %s:%s exists already. Remove it with --del, or give -f to add another", e.group, e.name)
}

// failed reports the error of an action. As perf, it frames our explanation with the words that scripts look for.
func (o *options) failed(cmd *cobra.Command, action string, err error) error {
	if err == nil || !cli.AsPerf() || cli.IsUsage(err) || errors.Is(err, syscall.EPIPE) {
		return err
	}
	lead := "sideband:"
	_, ofFile := errors.AsType[*fs.PathError](err)
	switch exists, taken := errors.AsType[*existsError](err); {
	case taken:
		lead = fmt.Sprintf("Error: event %q already exists.", exists.name)
	case errors.Is(err, errNoVMLinux):
		lead = "Failed to find the path for the kernel:"
	case errors.Is(err, probe.ErrNoDWARF):
		lead = fmt.Sprintf("The %s file has no debug information:", cmp.Or(o.program, o.vmlinux, "kernel"))
	case errors.Is(err, syscall.EINVAL) && !ofFile:
		lead = "Failed to write event: Invalid argument:"
	}
	text := safe.Lines(lead + " " + err.Error())
	if lead != "sideband:" {
		text = strings.ReplaceAll(text, "\n", " ")
	}
	cmd.PrintErrf("%s\n  Error: Failed to %s.\n", text, action)
	return cli.Status(1)
}

// checkAction refuses two actions at once. Only --del may come with --add, which perf does not allow.
func checkAction(cmd *cobra.Command, hasDefinition bool) error {
	var given []string
	for _, name := range []string{"add", "del", "line", "vars", "list", "funcs"} {
		if cmd.Flags().Changed(name) || name == "add" && hasDefinition {
			given = append(given, name)
		}
	}
	if len(given) > 1 && given[1] == "del" && !cli.AsPerf() {
		given = given[1:]
	}
	switch {
	case len(given) == 0:
		usage := strings.ReplaceAll(cmd.UsageString(), "sideband probe", asPerf("perf probe", "sideband probe"))
		cmd.PrintErr(usage)
		return cli.Usagef("give a definition, or one of --add, --del, --list, --funcs, --line and --vars")
	case len(given) == 1:
		return nil
	case cli.AsPerf():
		return cli.Usagef("Error: switch `%s' cannot be used with switch `%s'",
			cmd.Flag(given[1]).Shorthand, cmd.Flag(given[0]).Shorthand)
	}
	return cli.Usagef("--%s and --%s exclude each other", given[0], given[1])
}
