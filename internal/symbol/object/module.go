package object

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// findModule opens a module's .ko file, or its debug file, by its build id.
func (s *Store) findModule(key Key) *elffile.Image {
	if key.BuildID == "" {
		return nil
	}
	name, dir := moduleName(key.Path), filepath.Join("/lib/modules", cmp.Or(s.options.Release, runningRelease()))
	installed := key.Path
	if !filepath.IsAbs(installed) {
		index, _ := os.ReadFile(s.rooted(dir, "modules.dep")) // without it, the other places remain
		for line := range strings.Lines(string(index)) {
			if path, _, _ := strings.Cut(line, ":"); moduleName(path) == name {
				installed = filepath.Join(dir, path)
				break
			}
		}
	}
	plain, suffix, _ := strings.Cut(installed, ".ko")
	plain += ".ko"
	if m := s.first(key.BuildID, s.debugByID(key.BuildID), s.cached(key.BuildID, "elf"), []string{
		s.rooted("/usr/lib/debug", plain), s.rooted("/usr/lib/debug", plain+".debug"), s.rooted(plain),
		s.rooted(name + ".ko"), s.rooted(strings.ReplaceAll(name, "_", "-") + ".ko"),
	}); m != nil || suffix == "" {
		return m
	}
	file, _, err := OpenRegular(s.rooted(installed))
	if err != nil {
		return nil
	}
	defer file.Close()
	m, err := elffile.Expand(file.Name(), file, decompressor(suffix))
	if err == nil && elffile.SameID(m.ID, key.BuildID) {
		return m
	}
	return nil
}

// moduleContents names the .text of a .ko file, which the kernel puts at the module's
// start. Where its other sections go depends on the kernel, so those stay without names.
func moduleContents(m *elffile.Image) (contents, error) {
	text := m.Section(".text")
	if text == nil {
		return contents{}, fmt.Errorf("%s has no code", m.Path)
	}
	for _, s := range m.Sections {
		if s == text {
			break
		}
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 && !strings.HasPrefix(s.Name, ".init") {
			return contents{}, fmt.Errorf("%s has other code before its .text, so the addresses are unknown.\n%s",
				m.Path, kallsymsFix)
		}
	}
	c := contents{machine: m.Machine, modified: m.Modified}
	if err := c.symbols.AddSection(m, text); err != nil {
		return contents{}, err
	}
	c.symbols.Finish()
	if len(c.symbols.Entries) == 0 {
		return contents{}, errors.New(m.Path + " is stripped")
	}
	return c, nil
}

const kallsymsFix = "Add --kallsyms with a copy of the recorded kernel's /proc/kallsyms"
