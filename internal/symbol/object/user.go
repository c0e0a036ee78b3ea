package object

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// loadUser reads the symbols of a program or library.
func (s *Store) loadUser(key Key) (contents, error) {
	find := s.findBinary
	if strings.HasPrefix(key.Path, "[vdso") {
		find = s.findVDSO
	} else if key.BuildID == "" && anonymous(key.Path) {
		return contents{}, nil
	}
	binary, err := find(key)
	if err != nil {
		return contents{}, err
	}
	debug := sync.OnceValue(func() *elffile.Image { return s.findDebug(binary, key.Path) })
	return s.userContents(binary, key.Path, debug)
}

// anonymous reports whether a mapping's name is the kernel's word for memory, and no path.
func anonymous(path string) bool {
	return path == "" || slices.ContainsFunc(
		[]string{"[", "//anon", "/anon_hugepage", "/dev/zero", "/SYSV", "/memfd:", "anon_inode:"},
		func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// userContents reads a binary that was mapped from path. The function debug returns the best file for DWARF.
func (s *Store) userContents(binary *elffile.Image, path string, debug func() *elffile.Image) (contents, error) {
	symbols, err := elffile.ReadSymbols(binary, debug)
	c := contents{
		symbols:  symbols.Table,
		machine:  binary.Machine,
		modified: binary.Modified,
		segments: binary.Segments(),
		code:     binary.Instructions,
		imports:  symbols.Import,
		isGo:     inGoTable(binary),
	}
	if symbols.Stripped {
		c.unnamed = newUnnamed(binary, path)
	}
	otherLines := func() (lineSource, error) {
		if m := debug(); m.HasDWARF() {
			return s.dwarfLines(m, path)
		}
		functions, err := symbols.GoTable()
		return goLines(functions), err
	}
	hasDWARF := func() bool { return debug().HasDWARF() }
	c.lines = func() (lineSource, error) { return withGoLines(binary, otherLines, hasDWARF) }
	return c, err
}

// findBinary opens the file that was mapped, or failing that its debug file. Naming and unwinding share it.
func (s *Store) findBinary(key Key) (*elffile.Image, error) {
	if m, ok := s.binaries.Load(key); ok {
		return m.(*elffile.Image), nil
	}
	m, err := s.searchBinary(key)
	if err != nil || key.BuildID == "" { // What tells a file without an id may be yet to come.
		return m, err
	}
	first, _ := s.binaries.LoadOrStore(key, m)
	return first.(*elffile.Image), nil
}

func (s *Store) searchBinary(key Key) (*elffile.Image, error) {
	path, id := key.Path, key.BuildID
	if id != "" {
		path = strings.TrimSuffix(path, " (deleted)") // what is there now may be a copy
	}
	m, err := s.open(s.rooted(path), id)
	if err == nil && id == "" {
		err = s.checkWithoutID(m, key)
	}
	if err == nil {
		return m, nil
	}
	if m, err := s.openFound(id, func() (*os.File, error) { return s.inContainer(key) }); err == nil {
		return m, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s does not exist", s.rooted(path))
	}
	if errors.Is(err, errOverwritten) {
		return nil, err
	}
	if id == "" {
		return nil, fmt.Errorf("%w.\nPut the file at that path under a folder DIR, and add --symfs DIR", err)
	}
	if m := s.first(id, s.cached(id, "elf"), []string{s.rooted(filepath.Base(path))}, s.debugByID(id)); m != nil {
		return m, nil
	}
	for _, kind := range [...]string{"executable", "debuginfo"} {
		if m := s.download(id, kind); m != nil {
			return m, nil
		}
	}
	return nil, fmt.Errorf("%w.\nPut the file with build id %x in a folder DIR, and add --symfs DIR", err, id)
}

// first opens the first of the paths that has the build id, or returns nil.
func (s *Store) first(id string, paths ...[]string) *elffile.Image {
	for _, path := range slices.Concat(paths...) {
		if m, err := s.open(path, id); err == nil {
			return m
		}
	}
	return nil
}

// findDebug returns the separate debug file of a binary that was mapped from path, or else the binary.
// It says so if that is because the debug file cannot be read.
func (s *Store) findDebug(binary *elffile.Image, path string) *elffile.Image {
	var unreadable error
	open := func(path, id string) (*elffile.Image, error) {
		m, err := s.open(path, id)
		if _, another := errors.AsType[*elffile.MismatchError](err); err != nil && !another && exists(path) {
			unreadable = cmp.Or(unreadable, err)
		}
		return m, err
	}
	found := s.places().FindDebug(binary, path, open)
	if found == binary && !binary.HasDWARF() {
		found = cmp.Or(s.download(binary.ID, "debuginfo"), binary)
	}
	if found == binary && unreadable != nil {
		s.warnOnce(fmt.Sprintf("cannot read the debug file of %s: %v. Its source lines, inlined functions and "+
			"local names may be missing.\nPut a readable copy at that path under a folder DIR, and add --symfs DIR",
			path, unreadable))
	}
	return found
}

// exists reports whether a file is known to be at a path. A closed folder may or may not have it.
func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
