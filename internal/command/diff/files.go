package diff

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// sides returns the recordings of the baseline, and then those of each side to compare it with.
func (o *options) sides(args []string) ([][]string, error) {
	switch {
	case slices.Contains(slices.Concat(args, o.before, o.after), ""):
		return nil, errors.New("the name of a recording is empty")
	case len(o.before)+len(o.after) == 0:
		// As in perf, a single file is the new one.
		paths := append([]string{"perf.data.old", "perf.data"}[:max(0, 2-len(args))], args...)
		return slices.Collect(slices.Chunk(paths, 1)), nil
	case len(args) > 0:
		return nil, fmt.Errorf("%s follows neither --old nor --new. Repeat the flag, or put a pattern in quotes", args[0])
	case len(o.before) == 0 || len(o.after) == 0:
		return nil, errors.New("--old and --new go together")
	}
	before, err := expand(o.before)
	if err != nil {
		return nil, err
	}
	after, err := expand(o.after)
	if err != nil {
		return nil, err
	}
	for _, path := range after {
		if slices.Contains(before, path) && len(before)+len(after) > 2 {
			return nil, fmt.Errorf("%s is on both sides, which would hide a change", path)
		}
	}
	return [][]string{before, after}, nil
}

// expand replaces patterns with the files that they match. It refuses a file that comes twice, which would
// make runs seem to differ less than they do.
func expand(patterns []string) (paths []string, err error) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // A wrong pattern is then opened as a name, which tells the user.
		if _, err := os.Stat(pattern); err == nil || len(matches) == 0 {
			matches = []string{pattern}
		}
		for _, path := range matches {
			path = filepath.Clean(path)
			if slices.Contains(paths, path) {
				return nil, fmt.Errorf("%s is given twice for one side", path)
			}
			paths = append(paths, path)
		}
	}
	return paths, nil
}
