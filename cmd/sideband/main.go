// Sideband counts and profiles on Linux, with the commands, flags and files of perf.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/annotate"
	"github.com/sideband-perf/sideband/internal/command/bpfcmd"
	"github.com/sideband-perf/sideband/internal/command/buildidlist"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/configcmd"
	"github.com/sideband-perf/sideband/internal/command/convert"
	"github.com/sideband-perf/sideband/internal/command/diff"
	"github.com/sideband-perf/sideband/internal/command/evlist"
	"github.com/sideband-perf/sideband/internal/command/list"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/command/report"
	"github.com/sideband-perf/sideband/internal/command/script"
	"github.com/sideband-perf/sideband/internal/command/stat"
	"github.com/sideband-perf/sideband/internal/command/version"
)

func main() {
	os.Exit(cli.Run(newRoot(), os.Args[1:]))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:     "sideband",
		Short:   "Count and profile on Linux, with perf's commands, flags and files",
		Version: version.String(),
		Example: `  sideband stat -- make
  sideband record -g -- ./app && sideband report`,
	}
	root.SetVersionTemplate("sideband version {{.Version}}\n")
	root.AddCommand(
		stat.New(),
		recordcmd.New(),
		report.New(),
		script.New(),
		annotate.New(),
		diff.New(),
		convert.New(),
		list.New(),
		evlist.New(),
		buildidlist.New(),
		configcmd.New(),
		bpfcmd.New(),
		version.New(),
	)
	return root
}
