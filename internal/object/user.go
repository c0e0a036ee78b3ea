package object

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	return s.userContents(binary, sync.OnceValue(func() *image { return s.findDebug(binary, key.Path) }))
}

// anonymous reports whether a mapping's name is the kernel's word for memory, and no path.
func anonymous(path string) bool {
	return path == "" || slices.ContainsFunc(
		[]string{"[", "//anon", "/anon_hugepage", "/dev/zero", "/SYSV", "/memfd:", "anon_inode:"},
		func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// userContents reads a binary. The function debug returns the best file for DWARF.
func (s *Store) userContents(binary *image, debug func() *image) (contents, error) {
	c := contents{machine: binary.Machine, modified: binary.modified, segments: binary.segments()}
	symtab := binary
	if binary.SectionByType(elf.SHT_SYMTAB) == nil {
		symtab = debug()
	}
	err := errors.Join(c.symbols.addELF(symtab, elf.SHT_SYMTAB), c.symbols.addELF(binary, elf.SHT_DYNSYM))
	goTable := sync.OnceValues(binary.goTable)
	if symtab.SectionByType(elf.SHT_SYMTAB) == nil {
		err = errors.Join(err, c.symbols.addMiniDebug(binary))
		functions, goErr := guarded(goTable)
		c.symbols.addGo(functions)
		err = errors.Join(err, goErr)
	}
	relocations := binary.relocations()
	c.symbols.addPLT(binary, relocations)
	c.symbols.finish()
	slots := sync.OnceValue(relocations.slots)
	c.imports = func(addr uint64) (string, bool) {
		name, ok := slots()[addr]
		return name, ok
	}
	c.code = binary.code
	if binary.debugOnly() {
		c.code = func(_, _ uint64) ([]byte, error) {
			return nil, fmt.Errorf("only its debug file was found, %s, which holds no code", binary.path)
		}
	}
	otherLines := func() (lineSource, error) {
		if m := debug(); m.hasDWARF() {
			return s.dwarfLines(m)
		}
		functions, err := goTable()
		return goLines(functions), err
	}
	c.lines = func() (lineSource, error) { return binary.withGoLines(otherLines) }
	if len(c.symbols.entries) > 0 && err != nil {
		err = fmt.Errorf("one of its tables is unreadable: %w", err)
	}
	return c, err
}

// findBinary opens the file that was mapped, or failing that its debug file.
func (s *Store) findBinary(key Key) (*image, error) {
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
	if file := s.inContainer(key); file != nil {
		if m, err = imageOf(file); err != nil {
			return nil, err
		}
		return s.hold(m)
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
func (s *Store) first(id string, paths ...[]string) *image {
	for _, path := range slices.Concat(paths...) {
		if m, err := s.open(path, id); err == nil {
			return m
		}
	}
	return nil
}

// findDebug returns the separate debug file of a binary that was mapped from path, or else the binary.
func (s *Store) findDebug(binary *image, path string) *image {
	if binary.hasDWARF() && binary.SectionByType(elf.SHT_SYMTAB) != nil {
		return binary
	}
	const root = "/usr/lib/debug"
	paths := s.debugByID(binary.id)
	name, sum, linked := binary.debugLink()
	if dir := filepath.Dir(path); linked {
		paths = append(paths, s.rooted(dir, name), s.rooted(dir, ".debug", name), s.rooted(root, dir, name))
	}
	if binary.id != "" {
		paths = append(paths, s.rooted(root, path+".debug"), s.rooted(root, path))
	}
	for _, path := range paths {
		m, err := s.open(path, binary.id)
		if err != nil || binary.id == "" && !m.hasChecksum(sum) {
			continue
		}
		if m.hasDWARF() || m.SectionByType(elf.SHT_SYMTAB) != nil {
			return m
		}
	}
	if !binary.hasDWARF() {
		return cmp.Or(s.download(binary.id, "debuginfo"), binary)
	}
	return binary
}

// debugLink returns the name and the checksum of the file that .gnu_debuglink names.
func (m *image) debugLink() (name string, sum uint32, ok bool) {
	data, err := m.data(m.Section(".gnu_debuglink"))
	if err != nil || len(data) < 8 {
		return "", 0, false
	}
	return string(cString(data, 0)), m.ByteOrder.Uint32(data[len(data)-4:]), true
}

func (m *image) hasChecksum(sum uint32) bool {
	hash := crc32.NewIEEE()
	_, err := io.Copy(hash, io.NewSectionReader(m.raw, 0, m.raw.Size()))
	return err == nil && hash.Sum32() == sum
}
