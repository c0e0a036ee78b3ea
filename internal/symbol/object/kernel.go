package object

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// isRunning reports whether a part of the running kernel, with the build id actual, is the recorded one.
func (s *Store) isRunning(actual, recorded string) bool {
	if recorded != "" {
		return elffile.SameID(actual, recorded)
	}
	return s.options.Release == runningRelease() && (s.options.Arch == "" || s.options.Arch == runningArch())
}

func uname() (name unix.Utsname) {
	_ = unix.Uname(&name) // fails only for a bad pointer
	return name
}

func runningRelease() string {
	name := uname()
	return unix.ByteSliceToString(name.Release[:])
}

func runningArch() string {
	name := uname()
	return unix.ByteSliceToString(name.Machine[:])
}

// loadKernel takes the first of: the files that the user gave, an installed vmlinux,
// perf's copy of kallsyms, and the running kernel's.
func (s *Store) loadKernel(key Key) (contents, error) {
	reference := cmp.Or(key.Reference, "_text")
	if s.options.VMLinux != "" {
		m, err := s.open(s.options.VMLinux, key.BuildID)
		if err == nil {
			return s.vmlinuxContents(m, reference)
		}
		s.warnf("not using --vmlinux: %v", err)
	}
	id, _ := KernelBuildID() // without one, no recorded id matches
	running := s.isRunning(string(id), key.BuildID)
	if s.options.Kallsyms != "" {
		k, err := s.given()
		if err != nil {
			return contents{}, err
		}
		return s.kallsymsContents(k, reference, running)
	}
	if m := s.findVMLinux(key); m != nil {
		if c, err := s.vmlinuxContents(m, reference); err == nil {
			return c, nil
		}
	}
	for _, path := range s.cached(key.BuildID, "kallsyms") {
		if k, err := readKallsyms(path); err == nil {
			return s.kallsymsContents(k, reference, running)
		}
	}
	if !running {
		if m := s.download(key.BuildID, "debuginfo"); m != nil {
			return s.vmlinuxContents(m, reference)
		}
		return contents{}, s.otherKernel(key)
	}
	k, err := s.running()
	if err != nil {
		return contents{}, err
	}
	return s.kallsymsContents(k, reference, true)
}

func (s *Store) otherKernel(key Key) error {
	const fix = "Add --vmlinux FILE, or --kallsyms with a copy of that kernel's /proc/kallsyms"
	if key.BuildID == "" {
		return errors.New("the recording has no build id for its kernel, " +
			"which is not known to be the running one.\n" + fix)
	}
	return fmt.Errorf("the recorded kernel, with build id %x, is not the running one.\n%s", key.BuildID, fix)
}

func (s *Store) findVMLinux(key Key) *elffile.Image {
	if key.BuildID == "" {
		return nil
	}
	release := cmp.Or(s.options.Release, runningRelease())
	return s.first(key.BuildID, s.debugByID(key.BuildID), s.cached(key.BuildID, "elf"), []string{
		s.rooted("/usr/lib/debug/boot/vmlinux-" + release),
		s.rooted("/usr/lib/debug/lib/modules", release, "vmlinux"),
		s.rooted("/lib/modules", release, "build/vmlinux"),
		s.rooted("/boot/vmlinux-" + release),
		s.rooted("vmlinux"),
	})
}

func (s *Store) vmlinuxContents(m *elffile.Image, reference string) (contents, error) {
	c := contents{machine: m.Machine, modified: m.Modified, code: m.Code}
	if err := c.symbols.AddELF(m, elf.SHT_SYMTAB); err != nil {
		return contents{}, err
	}
	var ok bool
	if c.base, ok = c.symbols.Address(reference); !ok {
		return contents{}, fmt.Errorf("%s has no symbol %s: it is stripped, or is not a kernel", m.Path, reference)
	}
	c.symbols.Finish()
	if m.HasDWARF() {
		c.lines = func() (lineSource, error) { return s.dwarfLines(m, m.Path) }
	}
	return c, nil
}

func (s *Store) kallsymsContents(k *kallsyms, reference string, running bool) (contents, error) {
	base, ok := k.references[reference]
	if !ok {
		return contents{}, fmt.Errorf("the kernel's symbol list lacks %s, which the recording counts from", reference)
	}
	code := func(addr, size uint64) ([]byte, error) {
		if !running {
			return nil, errors.New("the recorded kernel is not the running one.\nAdd --vmlinux FILE")
		}
		// The list may be from another boot, which put the kernel elsewhere.
		name, now, err := KernelText()
		then, ok := k.references[name]
		if err != nil || !ok {
			return nil, cmp.Or(err, fmt.Errorf("the kernel's symbol list lacks %s", name))
		}
		return s.runningCode(addr-then+now, size)
	}
	return contents{symbols: k.kernel, base: base, code: code}, nil
}

func (s *Store) runningCode(addr, size uint64) ([]byte, error) {
	m, err := s.kcore()
	if err != nil {
		return nil, fmt.Errorf("the running kernel's code cannot be read: %w.\nAdd --vmlinux FILE", err)
	}
	return m.Code(addr, size)
}

// moduleName turns /lib/modules/6.1/kernel/a-b.ko.xz, or [a-b], into a_b.
func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return strings.ReplaceAll(strings.Trim(name, "[]"), "-", "_")
}

func (s *Store) loadModule(key Key) (contents, error) {
	name := moduleName(key.Path)
	if s.options.Kallsyms != "" {
		k, err := s.given()
		if err != nil {
			return contents{}, err
		}
		t := k.modules[name]
		if t == nil || len(t.Entries) == 0 {
			return contents{}, fmt.Errorf("%s does not list the module", s.options.Kallsyms)
		}
		// A module starts on a page, with its code.
		return contents{symbols: *t, base: t.Entries[0].Start &^ 0xfff, imports: k.kernel.StartingAt}, nil
	}
	c, err := s.runningModule(key)
	if err == nil {
		return c, nil
	}
	m := s.findModule(key)
	if m == nil {
		m = s.download(key.BuildID, "debuginfo")
	}
	if m == nil {
		return c, err
	}
	return moduleContents(m)
}

func (s *Store) runningModule(key Key) (contents, error) {
	name := moduleName(key.Path)
	id, _ := ModuleBuildID(name) // without one, no recorded id matches
	base, loaded := moduleStart(name)
	if !loaded || !s.isRunning(string(id), key.BuildID) {
		return contents{}, fmt.Errorf("that build of the module is not loaded now.\n%s, "+
			"or --symfs with a folder that holds %s.ko", kallsymsFix, name)
	}
	k, err := s.running()
	if err != nil {
		return contents{}, err
	}
	symbols := cmp.Or(k.modules[name], &elffile.Table{})
	return contents{symbols: *symbols, base: base, code: s.runningCode, imports: k.kernel.StartingAt}, nil
}

// moduleStart returns the address of a loaded module.
func moduleStart(name string) (uint64, bool) {
	modules, _ := os.ReadFile("/proc/modules") // missing from a kernel without modules
	for line := range strings.Lines(string(modules)) {
		if fields := strings.Fields(line); len(fields) >= 6 && fields[0] == name {
			addr, err := strconv.ParseUint(fields[5], 0, 64)
			return addr, err == nil
		}
	}
	return 0, false
}
