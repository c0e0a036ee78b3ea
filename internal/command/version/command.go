// Package version is the version command.
package version

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
)

// release is set by the linker in make dist.
var release string

// line returns what --version prints. Under the name perf it starts as perf's does,
// with the release whose output we follow, because scripts parse that.
func line(name string) string {
	if name == "perf" {
		return "perf version 6.1 (sideband " + String() + ")"
	}
	return "sideband version " + String()
}

// buildOptions lists features under perf's names for them, which tools such as hotspot look for.
// Sideband links none of those libraries: "on" says that it does what perf does with one.
func buildOptions() (text string) {
	for _, option := range [][3]string{
		{"dwarf", "on", "HAVE_DWARF_SUPPORT"},
		{"libbfd", "OFF", "HAVE_LIBBFD_SUPPORT"},
		{"debuginfod", "on", "HAVE_DEBUGINFOD_SUPPORT"},
		{"libelf", "on", "HAVE_LIBELF_SUPPORT"},
		{"libperl", "OFF", "HAVE_LIBPERL_SUPPORT"},
		{"libpython", "OFF", "HAVE_LIBPYTHON_SUPPORT"},
		{"libdw-dwarf-unwind", "on", "HAVE_DWARF_SUPPORT"},
		{"bpf", "on", "HAVE_LIBBPF_SUPPORT"},
		{"aio", "OFF", "HAVE_AIO_SUPPORT"},
		{"zstd", "on", "HAVE_ZSTD_SUPPORT"},
		{"libpfm4", "OFF", "HAVE_LIBPFM"},
		{"libtraceevent", "on", "HAVE_LIBTRACEEVENT"},
		{"bpf_skeletons", "on", "HAVE_BPF_SKEL"},
	} {
		text += fmt.Sprintf("%22s: [ %-3s ]  # %s\n", option[0], option[1], option[2])
	}
	return text
}

// String returns the version that this binary was built as.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// New returns the command, for a binary that was run under name.
func New(name string) *cobra.Command {
	var options bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print sideband's version",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text := line(name) + "\n"
			if options {
				text += buildOptions()
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), text)
			return err
		},
	}
	cmd.Flags().BoolVar(&options, "build-options", false, "also say which of perf's optional features sideband has")
	return cmd
}
