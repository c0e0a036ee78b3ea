// Package configcmd is the config command.
package configcmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

type options struct {
	list, system, user bool
}

// New returns the command.
func New() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "config [--user | --system] [section.name[=value] ...]",
		Short: "List, get and set the defaults in perf's configuration files",
		Long: `List, get and set the defaults that sideband shares with perf.

Settings come from /etc/perfconfig and then ~/.perfconfig, or only from the file
that PERF_CONFIG names. With no arguments, all of them are listed. A key alone
prints its setting, if it has one. key=value changes ~/.perfconfig (or the file
that PERF_CONFIG names), and keeps its comments and layout.`,
		Example: `  sideband config
  sideband config report.children
  sideband config report.children=false call-graph.record-mode=fp
  sudo sideband config --system stat.bpf-counter-events=cycles,instructions`,
		RunE: o.run,
	}
	cmd.Flags().BoolVarP(&o.list, "list", "l", false, "list every setting")
	cmd.Flags().BoolVar(&o.system, "system", false, "use only "+perfconfig.SystemFile)
	cmd.Flags().BoolVar(&o.user, "user", false, "use only ~/.perfconfig")
	cli.FlagsAnywhere(cmd)
	return cmd
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	switch {
	case o.system && o.user:
		return cli.Usagef("give either --user or --system, not both")
	case o.list && len(args) > 0:
		return cli.Usagef("--list takes no keys")
	}
	gets, sets, err := parseArguments(args)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	if len(sets) > 0 {
		if err := o.set(cmd, sets); err != nil || len(gets) == 0 {
			return err
		}
	}
	return o.show(cmd, gets)
}

// parseArguments checks every argument before any takes effect.
func parseArguments(args []string) (gets []string, sets []perfconfig.Setting, err error) {
	for i, arg := range args {
		name, value, isSet := strings.Cut(arg, "=")
		key, err := perfconfig.ParseKey(name)
		switch {
		case err != nil && len(gets) > 0 && i == 1:
			return nil, nil, fmt.Errorf("%w.\nTo set a key, join it to its value: %s=VALUE", err, gets[0])
		case err != nil:
			return nil, nil, err
		case isSet:
			sets = append(sets, perfconfig.Setting{Key: key, Value: strings.TrimSpace(value)})
		default:
			gets = append(gets, key)
		}
	}
	return gets, sets, nil
}

// file returns the file that the flags choose, or the one that changes go to.
func (o *options) file() (string, error) {
	if o.system {
		return perfconfig.SystemFile, nil
	}
	if path := os.Getenv("PERF_CONFIG"); path != "" && !o.user {
		return path, nil
	}
	path, err := perfconfig.UserFile()
	if err != nil {
		return "", fmt.Errorf("cannot find ~/.perfconfig: %w.\nSet HOME, or name a file with PERF_CONFIG", err)
	}
	return path, nil
}

func (o *options) set(cmd *cobra.Command, settings []perfconfig.Setting) error {
	path, err := o.file()
	if err != nil {
		return err
	}
	switch err := perfconfig.Set(path, settings); {
	case o.system && errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot change %s: %w.\n"+
			"Run as root, or leave out --system to change your own settings", path, err)
	case err != nil:
		return fmt.Errorf("cannot change %s: %w", path, err)
	}
	inForce := perfconfig.Load()
	for _, s := range settings {
		if winner, ok := inForce.Lookup(s.Key); !ok {
			cli.Noticef(cmd, "%s is set in %s, which is not read here: "+
				"check PERF_CONFIG, PERF_CONFIG_NOSYSTEM, PERF_CONFIG_NOGLOBAL and the file's owner", s.Key, path)
		} else if winner.File != path && winner.Value != s.Value {
			cli.Noticef(cmd, "%s is set in %s, but %s:%d overrides it", s.Key, path, winner.File, winner.Line)
		}
	}
	return nil
}

// show prints the settings of keys, or all of them.
func (o *options) show(cmd *cobra.Command, keys []string) error {
	config, err := o.load()
	if err != nil {
		return err
	}
	for _, warning := range config.Warnings {
		cli.Noticef(cmd, "%v", warning)
	}
	var settings []perfconfig.Setting
	if len(keys) == 0 {
		settings = config.Settings()
	}
	for _, key := range keys {
		if s, ok := config.Lookup(key); ok {
			settings = append(settings, s)
		}
	}
	var out strings.Builder
	for _, s := range settings {
		out.WriteString(safe.Text(s.Key+"="+s.Value) + "\n")
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), out.String()); err != nil {
		return err
	}
	if len(config.Warnings) > 0 {
		return cli.Status(1)
	}
	return nil
}

func (o *options) load() (*perfconfig.Config, error) {
	if !o.system && !o.user {
		return perfconfig.Load(), nil
	}
	path, err := o.file()
	if err != nil {
		return nil, err
	}
	return perfconfig.LoadFile(path), nil
}
