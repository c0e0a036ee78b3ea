// Package daemon keeps the recordings that a configuration file lists running, each as a process in a folder
// of its own. A [Server] runs them, and [Ask] talks to one.
package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/perfconfig"
)

// Definition is a session as the configuration gives it.
type Definition struct {
	Name string
	Run  string // record's arguments, parted by spaces
}

// Config is what a configuration file says to the daemon.
type Config struct {
	Base     string // the folder of the daemon's files; may be empty
	Sessions []Definition
}

// LoadConfig reads a file. A line that it cannot read is an error, since to skip one could end a session.
// The base is returned even then, so that a daemon can still be reached.
func LoadConfig(path string) (c Config, err error) {
	if _, err := os.Stat(path); err != nil {
		return c, err
	}
	file := perfconfig.LoadFile(path)
	base, _ := file.Lookup("daemon.base")
	if c.Base, err = resolveBase(base.Value, path); err != nil {
		return c, err
	}
	if err := errors.Join(file.Warnings...); err != nil {
		return c, err
	}
	for _, s := range file.Settings() {
		if !strings.HasPrefix(s.Key, "session") {
			continue
		}
		rest, isSession := strings.CutPrefix(s.Key, "session-")
		name, isRun := strings.CutSuffix(rest, ".run")
		if !isSession || !isRun || name == "" || strings.Contains(name, "/") {
			return c, fmt.Errorf("%s:%d: expected [session-NAME] with the one key run", s.File, s.Line)
		}
		c.Sessions = append(c.Sessions, Definition{name, s.Value})
	}
	return c, nil
}

// resolveBase makes a file's base mean one folder, wherever a command is run.
func resolveBase(base, config string) (string, error) {
	switch {
	case base == "" || filepath.IsAbs(base):
		return base, nil
	case base == "~" || strings.HasPrefix(base, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%s: base = %s: %w", config, base, err)
		}
		return filepath.Join(home, base[1:]), nil
	}
	return filepath.Join(filepath.Dir(config), base), nil
}
