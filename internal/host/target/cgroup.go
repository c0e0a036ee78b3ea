package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/perf"
)

// Cgroups is the mount point of the hierarchy that holds the perf_event controller.
type Cgroups string

// SystemCgroups finds the hierarchy among this process's mounts.
func SystemCgroups() (Cgroups, error) {
	root, err := perf.CgroupPath("/")
	return Cgroups(root), err
}

// Cgroup is a cgroup that exists. The zero value stands for none.
type Cgroup struct {
	Name string // as output shows it
	Path string // its folder, which suits a Spec's Cgroup
}

// absentError says that there is no such cgroup.
type absentError struct{ error }

func (c Cgroups) absent(format string, args ...any) error {
	return absentError{fmt.Errorf("%s\nTo list the cgroups: find %s -type d", fmt.Sprintf(format, args...), c)}
}

// Folder returns where a cgroup would be, given its name within the hierarchy or its full path.
func (c Cgroups) Folder(name string) string {
	within := name
	if rest, ok := strings.CutPrefix(name+"/", string(c)+"/"); ok {
		within = rest
	}
	return filepath.Join(string(c), filepath.Join("/", within))
}

// Find returns a cgroup by its name within the hierarchy, or by its full path.
func (c Cgroups) Find(name string) (Cgroup, error) {
	path := c.Folder(name)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrPermission) {
		return Cgroup{}, fmt.Errorf("cannot open cgroup %s: %w", name, err)
	} else if err != nil || !info.IsDir() {
		return Cgroup{}, c.absent("no cgroup %s: %s is not a folder.", name, path)
	}
	return Cgroup{Name: name, Path: path}, nil
}

// Assign reads the value of -G, and returns a cgroup for each of some events. A
// single name serves them all; in a list, an empty or missing name means no cgroup.
func (c Cgroups) Assign(list string, events int) ([]Cgroup, error) {
	return c.AssignNames(strings.Split(list, ","), events)
}

// AssignNames is Assign for a list that has been split, so that a name may hold a comma.
func (c Cgroups) AssignNames(names []string, events int) ([]Cgroup, error) {
	if len(names) == 1 {
		names = slices.Repeat(names, events)
	}
	cgroups := make([]Cgroup, events)
	for i, name := range names {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if i >= events {
			return nil, fmt.Errorf("-G %s has no event for cgroup %s: it pairs cgroups with events in order.\n"+
				"Repeat the event for each cgroup", strings.Join(names, ","), name)
		}
		var err error
		if cgroups[i], err = c.Find(name); err != nil {
			return nil, err
		}
	}
	return cgroups, nil
}

// Expand reads the value of --for-each-cgroup: a list of names and of regular
// expressions, which match from the start of a name. Each cgroup comes once.
func (c Cgroups) Expand(list string) ([]Cgroup, error) {
	var cgroups []Cgroup
	seen := make(map[string]bool)
	for _, pattern := range splitPatterns(list) {
		matches, err := c.match(pattern)
		if err != nil {
			return nil, err
		}
		for _, cgroup := range matches {
			if !seen[cgroup.Path] {
				seen[cgroup.Path] = true
				cgroups = append(cgroups, cgroup)
			}
		}
	}
	if len(cgroups) == 0 {
		return nil, fmt.Errorf("%q names no cgroup", list)
	}
	return cgroups, nil
}

// Matching is Expand for cgroups that come and go: it is no error that a pattern matches
// none. A cgroup comes once for each pattern that it matches.
func (c Cgroups) Matching(list string) (cgroups []Cgroup, err error) {
	for _, pattern := range splitPatterns(list) {
		matches, err := c.match(pattern)
		if err == nil {
			cgroups = append(cgroups, matches...)
		} else if !errors.As(err, new(absentError)) {
			return nil, err
		}
	}
	return cgroups, nil
}

// splitPatterns splits at commas, but for those of a repeat count such as {1,3}.
func splitPatterns(list string) []string {
	inBraces := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inBraces = r == '{' || inBraces && r != '}'
		return r == ',' && !inBraces
	})
}

func (c Cgroups) match(pattern string) ([]Cgroup, error) {
	if pattern = strings.TrimSpace(pattern); pattern == "" {
		return nil, nil
	}
	cgroup, err := c.Find(pattern)
	if err == nil || !strings.ContainsAny(pattern, "{}[]()|*+?^$") {
		return []Cgroup{cgroup}, err
	}
	expression, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("cgroup pattern %s: %w", pattern, err)
	}
	matchesStart := func(name string) bool {
		at := expression.FindStringIndex(name)
		return at != nil && at[0] == 0
	}
	var matches []Cgroup
	// An fs.FS would refuse a name that is not UTF-8.
	err = filepath.WalkDir(string(c), func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // cgroups come and go
			return nil
		}
		if err != nil || !entry.IsDir() {
			return err
		}
		name, _ := filepath.Rel(string(c), path) // the one lies below the other
		if name == "." {
			name = "/"
		}
		if matchesStart(name) || matchesStart(filepath.Join("/", name)) {
			matches = append(matches, Cgroup{Name: name, Path: path})
		}
		return nil
	})
	if err == nil && len(matches) == 0 {
		err = c.absent("no cgroup matches the regular expression %s.", pattern)
	}
	return matches, err
}
