// Package daemoncmd is the daemon command.
package daemoncmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture/daemon"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

type options struct {
	config, base string
	separator    string
	verbose      bool
	session      string
	foreground   bool
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := o.asking(daemon.List, "daemon [flags]", "Keep the recordings of a configuration file running", o.list)
	cmd.Long = `Daemon runs record in the background, once for each [session-NAME] of a configuration
file, and follows changes to that file. By itself it lists the sessions.

  [daemon]
  base = /var/lib/sideband
  [session-cpu]
  run = -a -g --overwrite --switch-output`
	cmd.Example = `  sideband daemon start
  sideband daemon signal --session cpu    # after an incident: save the latest samples
  sideband daemon stop`
	cmd.Flags().StringVarP(&o.separator, "field-separator", "x", "", "print CSV, with this `separator` attached")
	cli.OptionalValue(cmd, "field-separator", ",")
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "also list each session's files, and how long it has run")

	start := o.command("start", "Start the daemon", o.start)
	start.Flags().BoolVarP(&o.foreground, "foreground", "f", false, "stay in the foreground, as under systemd")
	stop := o.asking(daemon.Stop, "stop", "End the sessions and the daemon", func(daemon.Reply) string { return "" })
	signal := o.asking(daemon.Signal, "signal", "Send the sessions SIGUSR2, so that they start a new file", o.signalled)
	ping := o.asking(daemon.Ping, "ping", "Check that the sessions answer", o.pinged)
	for _, sub := range []*cobra.Command{signal, ping} {
		sub.Flags().StringVar(&o.session, "session", "", "only the session of this `name`")
	}
	cmd.AddCommand(start, stop, signal, ping)
	cli.SubcommandsAfterFlags(cmd)
	return cmd
}

func (o *options) command(use, short string, run func(*cobra.Command) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		if err := o.settle(); err != nil {
			return err
		}
		return run(cmd)
	}}
	cmd.Flags().StringVar(&o.config, "config", "", "the configuration `file` (default ~/.perfconfig, or else /etc/perfconfig)")
	cmd.Flags().StringVar(&o.base, "base", "", "the daemon's `folder` (default: the file's daemon.base)")
	return cmd
}

// asking returns a command that sends one request, and prints what format makes of the reply.
func (o *options) asking(verb daemon.Verb, use, short string, format func(daemon.Reply) string) *cobra.Command {
	return o.command(use, short, func(cmd *cobra.Command) error {
		reply, err := daemon.Ask(o.base, daemon.Request{Verb: verb, Session: strings.ToLower(o.session)})
		if err != nil {
			return err
		}
		_, err = io.WriteString(cmd.OutOrStdout(), format(reply))
		if verb == daemon.List {
			noticeEnded(cmd, reply)
		}
		if err == nil && verb == daemon.Signal && o.session != "" && len(reply.Sessions) == 0 {
			err = fmt.Errorf("no session is named %q", o.session)
		}
		return err
	})
}

func noticeEnded(cmd *cobra.Command, reply daemon.Reply) {
	for _, s := range reply.Sessions {
		if s.Ended {
			cli.Noticef(cmd, "session '%s' has ended. See %s", s.Name, s.File(daemon.OutputFile))
		}
	}
}

// settle finds the configuration file and the folder.
func (o *options) settle() (err error) {
	if o.config, err = filepath.Abs(cmp.Or(o.config, os.Getenv("PERF_CONFIG"), defaultConfig())); err != nil {
		return err
	}
	if o.base == "" {
		config, err := daemon.LoadConfig(o.config)
		if config.Base == "" {
			return errors.Join(err, fmt.Errorf("%s sets no daemon.base. Set it, or give --base", o.config))
		}
		o.base = config.Base
	}
	o.base, err = filepath.Abs(o.base)
	return err
}

// defaultConfig passes over the file of another user's home, as under sudo: its lines are commands.
func defaultConfig() string {
	own, err := perfconfig.UserFile()
	for _, setting := range perfconfig.Load().Settings() {
		if err == nil && setting.File == own {
			return own
		}
	}
	return perfconfig.SystemFile
}

func (o *options) list(reply daemon.Reply) string {
	d := reply.Daemon
	text := o.describe(d, "daemon", "base: "+d.Dir, []string{d.Dir}, daemon.OutputFile, daemon.LockFile)
	for _, s := range reply.Sessions {
		if s.Ended {
			continue
		}
		text += o.describe(s, s.Name, "perf record "+s.Run, []string{s.Run},
			baseFolder, daemon.OutputFile, daemon.ControlFile, daemon.AckFile)
	}
	return text
}

// baseFolder stands, among a process's files, for their folder.
const baseFolder = ""

// describe gives a process its line of CSV, in which cells stand for the summary, or else its lines of text.
func (o *options) describe(p daemon.Process, name, summary string, cells []string, files ...string) string {
	cells = append([]string{fmt.Sprint(p.PID), name}, cells...)
	details := ""
	for _, file := range files {
		cells = append(cells, p.File(file))
		details += fmt.Sprintf("  %-8s %s\n", cmp.Or(file, "base")+":", safe.Text(p.File(file)))
	}
	minutes := int(p.Up.Minutes())
	if o.separator != "" {
		for i := range cells {
			cells[i] = o.cell(cells[i])
		}
		return strings.Join(append(cells, fmt.Sprint(minutes)), o.separator) + "\n"
	}
	text := safe.Text(fmt.Sprintf("[%d:%s] %s", p.PID, name, summary)) + "\n"
	if o.verbose {
		text += details + fmt.Sprintf("  up:      %d minutes\n", minutes)
	}
	return text
}

// cell leaves the dash that starts a session's flags as it is, though a spreadsheet may take it for a formula.
func (o *options) cell(text string) string {
	if strings.HasPrefix(text, "-") && !strings.ContainsAny(text, `"(|`+o.separator) {
		return safe.Text(text)
	}
	return safe.Cell(text, o.separator)
}

func (o *options) pinged(reply daemon.Reply) (text string) {
	for _, s := range reply.Sessions {
		verdict := "FAIL"
		if s.OK {
			verdict = "OK"
		}
		text += fmt.Sprintf("%-4s %s\n", verdict, safe.Text(s.Name))
	}
	if text == "" && o.session != "" {
		return "FAIL " + safe.Text(o.session) + " (not found)\n"
	}
	return text
}

func (o *options) signalled(reply daemon.Reply) (text string) {
	for _, s := range reply.Sessions {
		if s.OK {
			text += fmt.Sprintf("signal 12 sent to session '%s [%d]'\n", safe.Text(s.Name), s.PID)
		} else {
			text += fmt.Sprintf("session '%s' has ended\n", safe.Text(s.Name))
		}
	}
	return text
}
