// Package command gathers sideband's commands.
package command

import (
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/annotate"
	"github.com/sideband-perf/sideband/internal/command/bpfcmd"
	"github.com/sideband-perf/sideband/internal/command/buildidlist"
	"github.com/sideband-perf/sideband/internal/command/cachecmd"
	"github.com/sideband-perf/sideband/internal/command/compare"
	"github.com/sideband-perf/sideband/internal/command/configcmd"
	"github.com/sideband-perf/sideband/internal/command/convert"
	"github.com/sideband-perf/sideband/internal/command/daemoncmd"
	"github.com/sideband-perf/sideband/internal/command/datacmd"
	"github.com/sideband-perf/sideband/internal/command/diff"
	"github.com/sideband-perf/sideband/internal/command/doctorcmd"
	"github.com/sideband-perf/sideband/internal/command/evlist"
	"github.com/sideband-perf/sideband/internal/command/flame"
	"github.com/sideband-perf/sideband/internal/command/injectcmd"
	"github.com/sideband-perf/sideband/internal/command/list"
	"github.com/sideband-perf/sideband/internal/command/lockcmd"
	"github.com/sideband-perf/sideband/internal/command/memcmd"
	"github.com/sideband-perf/sideband/internal/command/probecmd"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/command/repaircmd"
	"github.com/sideband-perf/sideband/internal/command/report"
	"github.com/sideband-perf/sideband/internal/command/schedcmd"
	"github.com/sideband-perf/sideband/internal/command/script"
	"github.com/sideband-perf/sideband/internal/command/serve"
	"github.com/sideband-perf/sideband/internal/command/stat"
	"github.com/sideband-perf/sideband/internal/command/top"
	"github.com/sideband-perf/sideband/internal/command/trace"
	"github.com/sideband-perf/sideband/internal/command/version"
)

// New returns the root command, for a binary that was run under name.
func New(name string) *cobra.Command { return For(name, nil) }

// For is New for one command line. Building every command's flags takes a tenth of the time of "stat true",
// so the two commands that run beside short programs are built alone.
func For(name string, args []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "sideband",
		Short: "Count and profile on Linux, with perf's commands, flags and files",
		Long: `Sideband shows where a program's time goes on Linux, with perf's commands, flags and files.

Start with sideband flame -- COMMAND, and open flame.html. If something is refused,
sideband doctor gives the fix.`,
		Example: `  sideband flame -- ./app
  sideband stat -- make
  sideband record -g -- ./app && sideband report`,
	}
	// Not cobra's own --version: a template would keep the linker from dropping unused methods.
	printVersion, versionCommand := root.Flags().BoolP("version", "v", false, "print sideband's version"), version.New(name)
	// This is only for --help: package cli takes the flag off the command line.
	root.Flags().String("buildid-dir", "", "before a command: use this `folder` as the cache of binaries (default ~/.debug)")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if *printVersion {
			return versionCommand.RunE(cmd, args)
		}
		return cmd.Help()
	}
	alone := map[string]func() *cobra.Command{"stat": stat.New, "record": recordcmd.New}
	if len(args) > 0 && alone[args[0]] != nil {
		root.AddCommand(alone[args[0]]())
		return root
	}
	root.AddCommand(
		stat.New(),
		recordcmd.New(),
		report.New(),
		top.New(),
		script.New(),
		trace.New(),
		schedcmd.New(),
		lockcmd.New(),
		memcmd.New(),
		annotate.New(),
		flame.New(),
		diff.New(),
		compare.New(),
		convert.New(),
		datacmd.New(),
		list.New(),
		probecmd.New(),
		evlist.New(),
		buildidlist.New(),
		cachecmd.New(),
		cachecmd.NewArchive(),
		injectcmd.New(),
		repaircmd.New(),
		configcmd.New(),
		bpfcmd.New(),
		serve.New(),
		daemoncmd.New(),
		doctorcmd.New(),
		versionCommand,
	)
	groupByTask(root)
	completeValues(root)
	return root
}
