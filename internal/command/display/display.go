// Package display chooses between text and the terminal browser, for the commands that have both.
package display

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

// Display is a command's choice.
type Display struct {
	stdio, tui bool
	cmd        *cobra.Command
	held       *cli.Held // nil for text
}

// Register adds --stdio and --tui to cmd.
func (d *Display) Register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.stdio, "stdio", false, "print text, on a terminal too")
	cmd.Flags().BoolVar(&d.tui, "tui", false, "open the browser (the default on a terminal)")
}

// Choose decides, by the flags, the configuration and the output. textOnly names the
// flags that only text honours. For the browser it holds notices back, until Close.
func (d *Display) Choose(cmd *cobra.Command, textOnly ...string) error {
	d.cmd = cmd
	textOnly = append(textOnly, "stdio")
	if i := slices.IndexFunc(textOnly, cmd.Flags().Changed); i >= 0 {
		if d.tui {
			return cli.Usagef("--tui cannot be used with --%s, which is for text", textOnly[i])
		}
		return nil
	}
	out, ok := cmd.OutOrStdout().(*os.File)
	if !ok || !term.IsTerminal(int(out.Fd())) {
		if d.tui {
			cli.Noticef(cmd, "--tui needs a terminal for its output. Printing text")
		}
		return nil
	}
	wanted := d.tui
	if name := os.Getenv("TERM"); !cmd.Flags().Changed("tui") && name != "" && name != "dumb" {
		var err error
		if wanted, err = perfconfig.Load().Bool("tui."+cmd.Name(), true); err != nil {
			return err
		}
	}
	if wanted {
		d.held = cli.HoldNotices(cmd)
	}
	return nil
}

// Width returns the columns of the terminal that cmd prints to, or 0 if its output is no terminal.
func Width(cmd *cobra.Command) int {
	out, ok := cmd.OutOrStdout().(*os.File)
	if !ok {
		return 0
	}
	width, _, err := term.GetSize(int(out.Fd()))
	if err != nil {
		return 0
	}
	return width
}

// Browses reports whether the browser was chosen.
func (d *Display) Browses() bool { return d.held != nil }

// Notices returns those held back.
func (d *Display) Notices() []string { return d.held.Notices() }

// Show runs the browser if that was chosen and the terminal allows it, and otherwise prints.
func (d *Display) Show(browse, print func() error) error {
	if d.held == nil {
		return print()
	}
	err := browse()
	d.held.Release()
	if !errors.Is(err, terminal.ErrUnavailable) {
		return err
	}
	cli.Noticef(d.cmd, "%v. Printing text", err)
	return print()
}

// Close prints the notices, and passes on the command's error. If a signal ended the
// browser, it ends the process likewise, so call it last.
func (d *Display) Close(err error) error {
	if d.held != nil {
		d.held.Release()
	}
	if interrupted, ok := errors.AsType[terminal.Interrupted](err); ok {
		return cli.Status(workload.Raise(interrupted.Signal))
	}
	return err
}
