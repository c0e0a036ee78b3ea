package object

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/perfdata"
)

// This file takes what this machine has of a finished recording's files, to be read on another.

func (s *Store) findUser(key Key) (*elffile.Image, error) {
	if strings.HasPrefix(key.Path, "[vdso") {
		return s.findVDSO(key)
	}
	return s.findBinary(key)
}

// Identify returns the build id of a file that was recorded without one, or "" if the file is
// not known to be here. The kernel is known by its release alone.
func (s *Store) Identify(key Key) string {
	var id []byte
	switch {
	case key.Kind == User:
		if m, err := s.findUser(key); err == nil {
			return m.ID
		}
	case !s.isRunning("", ""):
	case key.Kind == Kernel:
		id, _ = KernelBuildID()
	default:
		id, _ = ModuleBuildID(moduleName(key.Path))
	}
	return string(id)
}

// Pick is [PickFile] for a file of a finished recording, which it finds as a report would.
func (s *Store) Pick(key Key, unwinding bool) (*Picker, error) {
	if key.Kind == User {
		m, err := s.findUser(key)
		if err != nil {
			return nil, err
		}
		return elffile.Guarded(func() (*Picker, error) { return s.pickImage(m, key, unwinding) })
	}
	load, source := s.loadKernel, perfdata.FromKernel
	if key.Kind == Module {
		load, source = s.loadModule, perfdata.FromModule
	}
	c, err := elffile.Guarded(func() (contents, error) { return load(key) })
	return newPicker(source, key, c), err
}

// PickJIT returns notes with all that a process's jitdump and perf map say of some addresses.
// It is an error if neither can be read.
func (s *Store) PickJIT(code *machine.Object, addresses []uint64) (notes []perfdata.Symbols, err error) {
	j := s.JITOf(code)
	read := false
	pick := func(source perfdata.SymbolSource, path string, open func() (*os.File, error), begun Period) {
		file, openErr := open()
		if openErr != nil {
			err = cmp.Or(err, openErr)
			return
		}
		defer file.Close()
		picker := NewJITPicker(source)
		picker.Expect(begun)
		for _, addr := range addresses {
			picker.Hit(addr)
		}
		list, readErr := picker.Take(file, true)
		if readErr != nil { // A part could name code that the rest replaces.
			err = cmp.Or(err, readErr)
			return
		}
		read = true
		life := perfdata.Inode{Generation: code.Life}
		notes = append(notes, perfdata.Symbols{Source: source, Path: path, PID: code.PID, Inode: life, List: list})
	}
	if code.Replaced() {
		return nil, errLaterProcess
	}
	if dump := code.Dump(); dump != nil {
		var begun Period
		if s.options.Monotonic && dump.Mapped != 0 {
			begun = Around(dump.Mapped)
		}
		pick(perfdata.FromJITDump, dump.Path, func() (*os.File, error) { return j.openDump(KeyOf(dump)) }, begun)
	}
	pick(perfdata.FromPerfMap, code.Path, j.openPerfMap, Period{})
	if read {
		return notes, nil
	}
	return nil, err
}

// A CacheFile is one of the files that perf's cache keeps for a build id.
type CacheFile struct {
	Name     string            // elf, debug, vdso or kallsyms
	Contents *io.SectionReader // good until the store is closed
}

// CacheFiles returns what a report would read for a key with a build id.
func (s *Store) CacheFiles(key Key) ([]CacheFile, error) {
	switch key.Kind {
	case Kernel:
		return s.kernelCacheFiles(key)
	case Module:
		if m := s.findModule(key); m != nil {
			return []CacheFile{{"elf", m.Raw}}, nil
		}
		return nil, errors.New("its .ko file is not installed")
	}
	m, err := s.findUser(key)
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(key.Path, "[vdso"):
		return []CacheFile{{"vdso", m.Raw}}, nil
	}
	files := []CacheFile{{"elf", m.Raw}}
	if debug := s.findDebug(m, key.Path); debug != m {
		files = append(files, CacheFile{"debug", debug.Raw})
	}
	return files, nil
}

func (s *Store) kernelCacheFiles(key Key) ([]CacheFile, error) {
	paths := s.cached(key.BuildID, "kallsyms")
	if id, _ := KernelBuildID(); s.isRunning(string(id), key.BuildID) {
		paths = append(paths, procKallsyms)
	}
	for _, path := range paths {
		if _, err := readKallsyms(path); err != nil { // It is missing, or its addresses are hidden.
			continue
		}
		if text, err := os.ReadFile(path); err == nil {
			return []CacheFile{{"kallsyms", io.NewSectionReader(strings.NewReader(string(text)), 0, int64(len(text)))}}, nil
		}
	}
	return nil, errors.New("it is not the running kernel, or /proc/kallsyms hides its addresses from you")
}
