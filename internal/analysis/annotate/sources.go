package annotate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/object"
)

const maxSourceSize = 64 << 20

// Sources reads source files, each once. It is not safe for concurrent use.
type Sources struct {
	SymFS  string // a folder to look under first
	Prefix string // a folder to put before each path
	Strip  int    // with Prefix, the number of leading folders to drop from each path
	Warn   func(string)

	QuietMissing bool // do not warn of files that do not exist

	files         map[string][]string
	warnedMissing bool
}

// lines returns a file's lines, or none. The binary made from it was written at built.
func (s *Sources) lines(path string, built time.Time) []string {
	lines, ok := s.files[path]
	if ok || path == "" {
		return lines
	}
	text, modified, err := s.read(s.moved(path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if !s.warnedMissing && !s.QuietMissing {
			s.warnedMissing = true
			s.Warn(fmt.Sprintf("%s does not exist. Showing file and line where the source is missing.\n"+
				"If it has moved, add --prefix DIR and --prefix-strip N", s.moved(path)))
		}
	case err != nil:
		s.Warn(fmt.Sprintf("showing no source: %v", err))
	default:
		lines = strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")
		// Packages give their binaries the time of their release, in whole seconds.
		if !built.IsZero() && built.Nanosecond() != 0 && modified.After(built) {
			s.Warn(path + " is newer than the binary, so its lines may not be those that were compiled")
		}
	}
	if s.files == nil {
		s.files = map[string][]string{}
	}
	s.files[path] = lines
	return lines
}

// goSources returns the src folder of the Go toolchain that a binary is part of, or nothing.
// The paths in such a binary are relative to it.
func (s *Sources) goSources(binary string) string {
	root, _, ok := strings.Cut(binary, "/pkg/tool/")
	if !ok {
		root, ok = strings.CutSuffix(binary, "/bin/go")
	}
	if !ok || s.Prefix != "" {
		return ""
	}
	if _, err := os.Stat(filepath.Join(s.SymFS, root, "src/runtime")); err != nil {
		return ""
	}
	return filepath.Join(root, "src")
}

func (s *Sources) moved(path string) string {
	if s.Prefix == "" {
		return path
	}
	parts := strings.Split(strings.TrimPrefix(path, "/"), "/")
	return filepath.Join(s.Prefix, filepath.Join(parts[min(s.Strip, len(parts)-1):]...))
}

func (s *Sources) read(path string) (text string, modified time.Time, err error) {
	file, info, err := object.OpenRegular(filepath.Join(s.SymFS, path))
	if err != nil && s.SymFS != "" {
		file, info, err = object.OpenRegular(path)
	}
	if err != nil {
		return "", modified, err
	}
	defer file.Close()
	if info.Size() > maxSourceSize {
		return "", modified, fmt.Errorf("%s is over the limit of %d MiB", path, maxSourceSize>>20)
	}
	// Files in /proc claim to be empty, and reading some of them blocks.
	var content strings.Builder
	content.Grow(int(info.Size()))
	_, err = io.Copy(&content, io.LimitReader(file, info.Size()))
	return content.String(), info.ModTime(), err
}
