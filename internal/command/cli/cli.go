// Package cli holds what all commands share: perf's argument syntax, messages,
// progress and exit statuses.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/text/safe"
)

// usageStatus is perf's exit status for a command line that it cannot parse.
const usageStatus = 129

// Status ends a command with an exit status and no message.
type Status int

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usage is an error that may lie in the command line. The packages below the commands
// cannot import this one, so they mark such errors with the method.
type usage interface {
	error
	IsUsage() bool
}

type usageError struct{ error }

func (usageError) IsUsage() bool { return true }

// Usagef reports a wrong command line.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// IsUsage reports whether an error lies in the command line.
func IsUsage(err error) bool {
	var wrong usage
	return errors.As(err, &wrong) && wrong.IsUsage()
}

// Noticef prints a warning, or announces a fallback, on standard error.
func Noticef(cmd *cobra.Command, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if hold(cmd, text) {
		return
	}
	if AsPerf() && cmd.Name() == "report" { // Scripts tell perf report's warnings from its errors by this word.
		text = "Warning: " + strings.ReplaceAll(text, "\n", "\nWarning: ")
	}
	message(cmd.ErrOrStderr(), text)
}

// AsPerf reports whether this process was run under the name perf.
func AsPerf() bool { return filepath.Base(os.Args[0]) == "perf" }

func message(w io.Writer, text string) {
	if isTerminal(w) {
		text = clearLine + "sideband: " + safe.Lines(text)
	} else {
		text = "sideband: " + safe.Lines(text)
	}
	_, _ = fmt.Fprintln(w, text) // there is nowhere left to report a failure
}

// Run runs the command that args name and returns the exit status.
func Run(root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	cmd, args, err := rewrite(root, args)
	if err == nil {
		root.SetArgs(args)
		err = root.Execute()
	}
	var status Status
	switch {
	case err == nil, errors.Is(err, syscall.EPIPE):
		return 0
	case errors.As(err, &status):
		return int(status)
	case IsUsage(err):
		message(root.ErrOrStderr(), fmt.Sprintf("%v\nSee: %s --help", err, cmd.CommandPath()))
		return usageStatus
	}
	message(root.ErrOrStderr(), err.Error())
	return 1
}
