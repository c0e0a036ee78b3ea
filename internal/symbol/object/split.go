package object

import (
	"debug/elf"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/debuginfo"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// splitFiles returns the finder of the .dwp and .dwo files of a binary that was mapped from
// path, and has the skeletons of its units in debug. Each unit's id tells the right one.
func (s *Store) splitFiles(debug *elffile.Image, path string, fail func(error)) debuginfo.Split {
	opened := map[string]debuginfo.Sections{} // nil for a path that has none
	return func(name, folder string) iter.Seq[debuginfo.Sections] {
		if !filepath.IsAbs(name) {
			name = filepath.Join(folder, name)
		}
		base := filepath.Base(name)
		places := []string{
			s.rooted(path + ".dwp"), debug.Path + ".dwp", strings.TrimSuffix(debug.Path, ".debug") + ".dwp",
			s.rooted(name), s.rooted(filepath.Dir(path), name), filepath.Join(filepath.Dir(debug.Path), base),
		}
		return func(yield func(debuginfo.Sections) bool) {
			for _, place := range places {
				sections, tried := opened[place]
				if !tried {
					sections = s.openSplit(place, fail)
					opened[place] = sections
				}
				if sections != nil && !yield(sections) {
					return
				}
			}
		}
	}
}

// openSplit returns the sections of a .dwp or .dwo file, or nil. All its units share what is read of them.
func (s *Store) openSplit(path string, fail func(error)) debuginfo.Sections {
	m, err := s.open(path, "")
	if err != nil {
		return nil
	}
	sections := map[string]debuginfo.Section{}
	return func(name string) debuginfo.Section {
		if sections[name] == nil {
			sections[name] = newLazySection(m, splitSection(m, name), fail)
		}
		return sections[name]
	}
}

// splitSection returns the last section of a name: gcc gives each unit of types one of its own, before the code's.
func splitSection(m *elffile.Image, name string) *elf.Section {
	for _, section := range slices.Backward(m.Sections) {
		if section.Name == ".debug_"+name+".dwo" {
			return section
		}
	}
	return m.DebugSection(name)
}
