// Package perfconfig reads and edits perf's configuration files.
//
// The parser and the editor are written by hand. perf has its own dialect of git's syntax, a bad line must be skipped
// and not end the reading, and an edit must leave every other byte as the user wrote it. Libraries for INI files and
// for git's configuration write a file anew from what they have parsed.
package perfconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sideband-perf/sideband/internal/sorting"
)

// SystemFile holds the settings of all users.
const SystemFile = "/etc/perfconfig"

const maxFileSize = 1 << 20

// Setting is a key's value, and where it was set.
type Setting struct {
	Key, Value string // Key is section.name, in lower case
	File       string
	Line       int
}

// Config holds the settings in force. The zero Config is empty.
type Config struct {
	// Warnings tell of files and lines that were skipped. Show them to the user.
	Warnings []error

	settings []Setting
	index    map[string]int
}

// Load reads the file that PERF_CONFIG names or, without that, the system's file
// and then the user's. A later setting overrides an earlier one.
func Load() *Config { return load(SystemFile) }

func load(systemFile string) *Config {
	c := &Config{}
	if path, ok := os.LookupEnv("PERF_CONFIG"); ok {
		if path != "" && !c.read(path, false) {
			c.warnf("PERF_CONFIG names %s, which does not exist: no configuration is used", path)
		}
		return c
	}
	if !c.envBool("PERF_CONFIG_NOSYSTEM") {
		c.read(systemFile, false)
	}
	if path, err := UserFile(); err == nil && !c.envBool("PERF_CONFIG_NOGLOBAL") {
		c.read(path, true)
	}
	return c
}

// LoadFile reads one file, which need not exist.
func LoadFile(path string) *Config {
	c := &Config{}
	c.read(path, false)
	return c
}

// UserFile returns the path of the user's file.
func UserFile() (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".perfconfig"), err
}

func (c *Config) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Errorf(format, args...))
}

func (c *Config) envBool(name string) bool {
	value, err := parseBool(os.Getenv(name))
	if err != nil {
		c.warnf("ignoring %s=%q: %w", name, os.Getenv(name), err)
	}
	return value
}

// read adds a file's settings, and reports whether it exists. Under sudo, HOME may
// be another user's, whose file must not steer root: hence checkOwner.
func (c *Config) read(path string, checkOwner bool) bool {
	text, info, err := readFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return false
	case errors.Is(err, fs.ErrPermission) && !visible(path):
		return false // HOME is not ours to look in, as after dropping privileges
	case err != nil:
		c.warnf("ignoring a configuration file: %w", err)
		return true
	}
	uid, _ := owner(info)
	if checkOwner && uid != 0 && uid != os.Geteuid() {
		c.warnf("ignoring %s: it belongs to neither you nor root.\nTo use it anyway: PERF_CONFIG=%[1]s", path)
		return true
	}
	doc := parse(path, text)
	c.Warnings = append(c.Warnings, doc.faults...)
	if c.index == nil {
		c.index = map[string]int{}
	}
	for _, e := range doc.entries {
		if i, ok := c.index[e.Key]; ok {
			c.settings[i] = e.Setting
		} else {
			c.index[e.Key] = len(c.settings)
			c.settings = append(c.settings, e.Setting)
		}
	}
	return true
}

func visible(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func owner(info fs.FileInfo) (uid, gid int) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid), int(stat.Gid)
	}
	return -1, -1
}

func readFile(path string) (string, fs.FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		err = fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return string(data), info, err
}

// Settings returns every key once, with the keys of a section together, in the
// order that they first appeared.
func (c *Config) Settings() []Setting {
	rank := map[string]int{}
	for i, s := range slices.Backward(c.settings) {
		rank[sectionOf(s.Key)] = i
	}
	return sorting.Collect(slices.Values(c.settings), func(a, b Setting) int {
		return rank[sectionOf(a.Key)] - rank[sectionOf(b.Key)]
	})
}

// Lookup returns the setting of a key, given in lower case.
func (c *Config) Lookup(key string) (Setting, bool) {
	if i, ok := c.index[key]; ok {
		return c.settings[i], true
	}
	return Setting{}, false
}

// Apply calls use with the key's value, if it is set. An error from use comes back
// with the file, the line and the value.
func (c *Config) Apply(key string, use func(value string) error) error {
	s, ok := c.Lookup(key)
	if !ok {
		return nil
	}
	if err := use(s.Value); err != nil {
		return fmt.Errorf("%s:%d: %s = %q: %w", s.File, s.Line, s.Key, s.Value, err)
	}
	return nil
}

func get[T any](c *Config, key string, fallback T, parse func(string) (T, error)) (T, error) {
	err := c.Apply(key, func(text string) error {
		value, err := parse(text)
		if err == nil {
			fallback = value
		}
		return err
	})
	return fallback, err
}

// Bool returns a key's value, or fallback if it is not set. It takes true, yes, on,
// false, no and off in any case, and numbers. An empty value is false.
func (c *Config) Bool(key string, fallback bool) (bool, error) {
	return get(c, key, fallback, parseBool)
}

// Int is Bool for a whole number, which may end in k, m or g for a power of 1024.
func (c *Config) Int(key string, fallback int) (int, error) {
	return get(c, key, fallback, parseInt)
}

// Percent is Bool for a number from 0 to 100, which may end in %.
func (c *Config) Percent(key string, fallback float64) (float64, error) {
	return get(c, key, fallback, func(text string) (float64, error) {
		value, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "%")), 64)
		if err != nil || !(value >= 0 && value <= 100) {
			return 0, errors.New("expected a percentage from 0 to 100, such as 0.5")
		}
		return value, nil
	})
}

// Choice is Bool for one of a few words in lower case, which the file may have in any.
func (c *Config) Choice(key, fallback string, choices ...string) (string, error) {
	return get(c, key, fallback, func(text string) (string, error) {
		if text = strings.ToLower(text); slices.Contains(choices, text) {
			return text, nil
		}
		return "", fmt.Errorf("expected one of %s", strings.Join(choices, ", "))
	})
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off", "":
		return false, nil
	}
	n, err := parseInt(text)
	if err != nil {
		return false, errors.New("expected true or false")
	}
	return n != 0, nil
}

func parseInt(text string) (int, error) {
	text = strings.ToLower(text)
	factor := int64(1)
	for i, suffix := range []string{"k", "m", "g"} {
		if digits, ok := strings.CutSuffix(text, suffix); ok {
			text = strings.TrimSpace(digits)
			factor = 1 << (10 * (i + 1))
			break
		}
	}
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil || n > math.MaxInt/factor || n < math.MinInt/factor {
		return 0, errors.New("expected a whole number")
	}
	return int(n * factor), nil
}
