package stat

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/counting"
	"github.com/sideband-perf/sideband/internal/view/counts"
	"github.com/sideband-perf/sideband/perf"
)

// output is where counts and notices go.
type output struct {
	*counts.Printer // nil until open
	cmd             *cobra.Command
	flags           *flags
	stderr          io.Writer
	file            *os.File
	said            map[string]bool
}

func newOutput(cmd *cobra.Command, f *flags) *output {
	return &output{cmd: cmd, flags: f, stderr: cmd.ErrOrStderr(), said: make(map[string]bool)}
}

func (o *output) toFile() bool { return o.flags.file != "" && o.flags.file != "-" }

// open is put off until there is something to count, so that a mistake does not empty the file.
func (o *output) open(format counts.Options) (err error) {
	w := o.stderr
	switch {
	case o.Printer != nil:
		return nil
	case o.toFile():
		mode := os.O_TRUNC
		if o.flags.append {
			mode = os.O_APPEND
		}
		if o.file, err = os.OpenFile(o.flags.file, os.O_WRONLY|os.O_CREATE|mode, 0o666); err != nil {
			return fmt.Errorf("cannot write the counts: %w", err)
		}
		o.Printer = counts.NewPrinter(o.file, format)
		return o.Started(time.Now())
	case o.flags.logFD > 0:
		if o.file, err = borrow(o.flags.logFD, unix.O_WRONLY); err != nil {
			return fmt.Errorf("--log-fd: %w", err)
		}
		w = o.file
	case o.flags.quiet:
		w = io.Discard
	}
	o.Printer = counts.NewPrinter(w, format)
	return nil
}

func (o *output) close() error {
	if o.file == nil {
		return nil
	}
	return o.file.Close()
}

// borrow copies an inherited descriptor, which the command may need too.
func borrow(fd, access int) (*os.File, error) {
	mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	// One that closes on exec was not inherited: it is this process's own.
	own, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if mode &= unix.O_ACCMODE; err != nil || own&unix.FD_CLOEXEC != 0 || mode != access && mode != unix.O_RDWR {
		purpose, redirection := "writing", ">"
		if access == unix.O_RDONLY {
			purpose, redirection = "reading", "<"
		}
		return nil, fmt.Errorf("descriptor %d is not open for %s.\nTo open it, add: %[1]d%[3]sFILE", fd, purpose, redirection)
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot use descriptor %d: %w", fd, err)
	}
	return os.NewFile(uintptr(copied), fmt.Sprint("descriptor ", fd)), nil
}

// notice says something once, however many runs there are.
func (o *output) notice(text string) {
	if !o.said[text] {
		o.said[text] = true
		o.say(text)
	}
}

// say prints a message. Among lines of CSV or JSON it is a comment, marked as perf marks its own.
func (o *output) say(text string) {
	f := o.flags
	if f.quiet {
		return
	}
	if (f.json || f.separator != "") && !o.toFile() && (f.logFD == 0 || f.logFD == 2) {
		o.cmd.SetErr(commenter{o.stderr})
		defer o.cmd.SetErr(o.stderr)
	}
	cli.Noticef(o.cmd, "%s", text)
}

// A commenter starts each line with "# ". It must be given whole lines.
type commenter struct{ io.Writer }

func (c commenter) Write(text []byte) (int, error) {
	var marked []byte
	for line := range strings.Lines(string(text)) {
		marked = append(append(marked, "# "...), line...)
	}
	if _, err := c.Writer.Write(marked); err != nil {
		return 0, err
	}
	return len(text), nil
}

// explain prints what -v adds: each raw count with its times enabled and running, or why there is none.
func (o *output) explain(snapshot counting.Snapshot) {
	for _, c := range snapshot.Counts {
		if total := perf.Total(c.Readings); c.Err != nil {
			o.notice(c.Err.Error())
		} else if len(c.Readings) > 0 {
			o.say(fmt.Sprintf("%s: %d %d %d (%s)", c.Spec.Name, total.Value, total.Enabled, total.Running, c.Source))
		}
	}
}
