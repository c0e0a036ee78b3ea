package tracefs

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
)

// Tracepoint names a directory below events.
type Tracepoint struct {
	System, Name string
}

func (t Tracepoint) String() string { return t.System + ":" + t.Name }

func (t Tracepoint) read(trace fs.FS, file string) ([]byte, error) {
	name := "events/" + t.System + "/" + t.Name + "/" + file
	data, err := fs.ReadFile(trace, name)
	if !fs.ValidPath(name) || errors.Is(err, syscall.ENOTDIR) ||
		errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.EINVAL) {
		return nil, fs.ErrNotExist // a user's word, such as "enable", that names no directory
	}
	return data, err
}

// ID returns the number that an attr's config takes. The error for a tracepoint
// that does not exist is [fs.ErrNotExist].
func (t Tracepoint) ID(trace fs.FS) (uint64, error) {
	data, err := t.read(trace, "id")
	if err != nil {
		return 0, err
	}
	id, err := strconv.ParseUint(strings.TrimSpace(string(data)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the id of tracepoint %s is %q, not a number", t, data)
	}
	return id, nil
}

// Tracepoints lists every tracepoint, sorted by system and name.
func Tracepoints(trace fs.FS) ([]Tracepoint, error) {
	systems, err := directories(trace, "events")
	if err != nil {
		return nil, err
	}
	points := []Tracepoint{}
	for _, system := range systems {
		names, err := directories(trace, "events/"+system)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // its module may have just gone
			return nil, err
		}
		for _, name := range names {
			points = append(points, Tracepoint{system, name})
		}
	}
	return points, nil
}

func directories(trace fs.FS, dir string) ([]string, error) {
	entries, err := fs.ReadDir(trace, dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
