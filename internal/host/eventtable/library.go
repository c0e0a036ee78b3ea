// Package eventtable reads vendors' tables of events and metrics, in Intel's format and in perf's.
//
// The tables are not part of the program. They are found on the machine when a name needs one, and only the files that
// hold that name are parsed.
package eventtable

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Variable names the environment variable that lists the folders and files to look in first.
const Variable = "SIDEBAND_EVENT_TABLES"

const folderName = "sideband/event-tables"

// Library finds the table of each kind of CPU, once. It is safe for concurrent use, and its zero value is ready.
type Library struct {
	mu     sync.Mutex
	tables map[string]*Table
}

// For returns the table of a CPU, which is named as [CPUID] names it. Where there is none, the table is empty.
func (l *Library) For(cpuid string) (*Table, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tables[cpuid]; t != nil {
		return t, nil
	}
	t, err := find(cpuid)
	if err != nil {
		return nil, err
	}
	if l.tables == nil {
		l.tables = map[string]*Table{}
	}
	l.tables[cpuid] = t
	return t, nil
}

// CacheFolder returns where downloaded tables are kept.
func CacheFolder() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, folderName), err
}

func usualFolders() []string {
	own := os.Getenv("XDG_DATA_HOME")
	if home, err := os.UserHomeDir(); err == nil && own == "" {
		own = filepath.Join(home, ".local/share")
	}
	shared := filepath.SplitList(cmp.Or(os.Getenv("XDG_DATA_DIRS"), "/usr/local/share:/usr/share"))
	var folders []string
	for _, dir := range append([]string{own}, shared...) {
		if filepath.IsAbs(dir) {
			folders = append(folders, filepath.Join(dir, folderName))
		}
	}
	if cache, err := CacheFolder(); err == nil {
		folders = append(folders, cache)
	}
	return folders
}

// find takes the first folder that has files for the CPU. Single files in the variable come before it.
func find(cpuid string) (*Table, error) {
	t := &Table{}
	var folders []string
	for _, path := range filepath.SplitList(os.Getenv(Variable)) {
		if path == "" {
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", Variable, err)
		case !info.IsDir():
			t.files = append(t.files, &file{path: path})
		case mapfileIn(path, cpuid) == "":
			return nil, fmt.Errorf("%s: %s has no %s. Name the folder that has one, or a JSON file",
				Variable, path, MapfileName)
		default:
			folders = append(folders, path)
		}
	}
	for _, folder := range append(folders, usualFolders()...) {
		files, err := filesIn(folder, cpuid)
		if err != nil {
			return nil, err
		}
		if len(files) > 0 {
			t.files = append(t.files, files...)
			break
		}
	}
	if len(t.files) == 0 {
		return askPerf(), nil
	}
	return t, nil
}

// mapfileIn returns the index of a folder, which may be any level of perf's pmu-events, or "".
func mapfileIn(folder, cpuid string) string {
	arch := "x86"
	if isMIDR(cpuid) {
		arch = "arm64"
	}
	for _, dir := range []string{".", arch, "arch/" + arch} {
		path := filepath.Join(folder, dir, MapfileName)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

func filesIn(folder, cpuid string) ([]*file, error) {
	index := mapfileIn(folder, cpuid)
	if index == "" {
		return nil, nil
	}
	text, err := readLimited(index)
	if err != nil {
		return nil, err
	}
	listed, err := ParseMapfile(text, cpuid)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", index, err)
	}
	root := filepath.Dir(index)
	var files []*file
	for _, entry := range listed {
		path := filepath.Join(root, entry.Path)
		if !strings.HasSuffix(path, ".json") {
			// In perf's format an entry is a folder, and the first that matches is the only one.
			standard := &Table{files: filesOf(root, nil)}
			return filesOf(path, standard), nil
		}
		// Intel's index names more files than most people keep.
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			files = append(files, &file{path: path, unit: entry.Unit})
		}
	}
	return files, nil
}

func filesOf(folder string, standard *Table) []*file {
	entries, _ := os.ReadDir(folder) // a folder that is absent holds no table
	var files []*file
	for _, entry := range entries {
		topic, isJSON := strings.CutSuffix(entry.Name(), ".json")
		if isJSON && topic != "metricgroups" {
			files = append(files, &file{path: filepath.Join(folder, entry.Name()), topic: topic, standard: standard})
		}
	}
	return files
}

// Advice says how to get a table for a CPU.
func Advice(cpuid string) string {
	text := "No table of vendor events was found for this CPU (" + cmp.Or(cpuid, "of unknown model") + ").\n"
	if IsIntel(cpuid) {
		return text + "To download Intel's: sideband list --fetch"
	}
	return text + "Install perf, or set " + Variable + " to tools/perf/pmu-events in Linux's source."
}
