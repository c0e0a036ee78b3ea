package object

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// findModule opens a module's .ko file, or its debug file, by its build id.
func (s *Store) findModule(key Key) *image {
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
	if m, err := expandImage(file.Name(), suffix, file); err == nil && sameID(m.id, key.BuildID) {
		return m
	}
	return nil
}

// moduleContents names the .text of a .ko file, which the kernel puts at the module's
// start. Where its other sections go depends on the kernel, so those stay without names.
func moduleContents(m *image) (contents, error) {
	symbols, err := m.symtab(elf.SHT_SYMTAB)
	text := m.Section(".text")
	if err != nil || text == nil {
		return contents{}, cmp.Or(err, fmt.Errorf("%s has no code", m.path))
	}
	for _, s := range m.Sections {
		if s == text {
			break
		}
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 && !strings.HasPrefix(s.Name, ".init") {
			return contents{}, fmt.Errorf("%s has other code before its .text, so the addresses are unknown.\n%s", m.path, kallsymsFix)
		}
	}
	c := contents{machine: m.Machine, modified: m.modified}
	for i := range symbols.len() {
		if sym := symbols.at(i); symbols.section(sym) == text && sym.Size > 0 {
			c.symbols.add(string(cString(symbols.names, sym.Name)), sym.Value, sym.Value+sym.Size)
		}
	}
	if c.symbols.finish(); len(c.symbols.entries) == 0 {
		return contents{}, errors.New(m.path + " is stripped")
	}
	return c, nil
}

const kallsymsFix = "Add --kallsyms with a copy of the recorded kernel's /proc/kallsyms"
