// Package input opens the recording that a command is to read.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/perfdata"
)

const (
	defaultPath = "perf.data"
	// Stdin is the path that stands for standard input.
	Stdin = "-"
)

// Flags holds -i and -f.
type Flags struct {
	Path  string
	Force bool
}

// Register adds the flags to cmd.
func (f *Flags) Register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.Path, "input", "i", "", "read this `file`, or - for standard input (default: a pipe on standard input, else perf.data)")
	cmd.Flags().BoolVarP(&f.Force, "force", "f", false, "read a file that belongs to another user")
}

// Name returns the path that Open reads, which may be Stdin.
func (f *Flags) Name(cmd *cobra.Command) string {
	if f.Path != "" {
		return f.Path
	}
	if in, ok := cmd.InOrStdin().(*os.File); ok {
		if stat, err := in.Stat(); err == nil && stat.Mode()&fs.ModeNamedPipe != 0 {
			return Stdin
		}
	}
	return defaultPath
}

// Open opens the recording. The caller closes it, and calls Warn once it is read.
func (f *Flags) Open(cmd *cobra.Command) (*perfdata.Reader, error) {
	paceCollector(firstCollection)
	path := f.Name(cmd)
	if path == Stdin {
		return f.openStdin(cmd.InOrStdin())
	}
	stat, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.Path == "":
		return nil, fmt.Errorf("there is no perf.data in this directory.\n%s\nTo read another file: -i FILE", howToRecord(cmd))
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("cannot read %s: there is no such file", path)
	case err != nil:
		return nil, err
	}
	// A recording names files for the command to open, so someone else's is not trusted.
	if sys, ok := stat.Sys().(*syscall.Stat_t); ok && !f.Force && sys.Uid != 0 && int(sys.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to user %d, not to you or root.\nTo read it anyway, add -f", path, sys.Uid)
	}
	r, err := perfdata.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w.\nA recording is private to the user who made it. To take it over: sudo chown -R $USER %s", err, path)
	}
	return r, err
}

// IsTerminal reports whether an input is a terminal.
func IsTerminal(in io.Reader) bool {
	file, ok := in.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (f *Flags) openStdin(in io.Reader) (*perfdata.Reader, error) {
	if IsTerminal(in) {
		return nil, errors.New("standard input is a terminal, not a recording.\nTo pipe one in: sideband record -o - -- COMMAND | sideband report -i -")
	}
	r, err := perfdata.NewReader(in)
	switch {
	case err == nil:
		return r, nil
	case f.Path == "":
		return nil, fmt.Errorf("standard input: %w.\nIt was read because it is a pipe. To read the file instead: -i perf.data", err)
	}
	return nil, fmt.Errorf("standard input: %w", err)
}

// Warn prints what the reader found missing, damaged or unknown.
func Warn(cmd *cobra.Command, r *perfdata.Reader) {
	for _, warning := range r.Warnings() {
		cli.Noticef(cmd, "%s", warning)
	}
}

// howToRecord says how to get the kind of recording that cmd reads.
func howToRecord(cmd *cobra.Command) string {
	if cmd.Name() == "flame" {
		return "To record and draw in one step: sideband flame -- COMMAND"
	}
	if cmd.HasParent() && cmd.Parent().HasParent() {
		for _, sibling := range cmd.Parent().Commands() {
			if sibling.Name() == "record" {
				return "To make one: sideband " + cmd.Parent().Name() + " record -- COMMAND"
			}
		}
	}
	return "To make one: sideband record -- COMMAND"
}
