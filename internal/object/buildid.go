package object

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ErrNoBuildID says that a file was linked without a build id.
var ErrNoBuildID = errors.New("no build id")

// recordedIDSize is the room that a recording has for a build id.
const recordedIDSize = 20

// BuildID returns the GNU build id of an ELF file.
func BuildID(path string) ([]byte, error) {
	m, err := openImage(path)
	if err != nil {
		return nil, err
	}
	if err := m.Close(); err != nil {
		return nil, err
	}
	return foundID(path, m.id)
}

// KernelBuildID returns the running kernel's build id.
func KernelBuildID() ([]byte, error) { return notesBuildID("/sys/kernel/notes") }

// ModuleBuildID returns the build id of a loaded module, given its name or path.
func ModuleBuildID(name string) ([]byte, error) {
	return notesBuildID(filepath.Join("/sys/module", moduleName(name), "notes/.note.gnu.build-id"))
}

// VDSOBuildID returns the build id of the running kernel's vDSO.
func VDSOBuildID() ([]byte, error) {
	m, err := ownVDSO()
	if err != nil {
		return nil, err
	}
	return foundID(m.path, m.id)
}

func notesBuildID(path string) ([]byte, error) {
	notes, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return foundID(path, noteBuildID(notes, binary.NativeEndian, 4))
}

func foundID(path, id string) ([]byte, error) {
	if id == "" {
		return nil, fmt.Errorf("%s has %w", path, ErrNoBuildID)
	}
	return []byte(id), nil
}

// sameID compares a file's build id with a recording's, which may have been cut, or padded with zeros.
func sameID(actual, recorded string) bool {
	if len(recorded) == recordedIDSize && len(actual) > recordedIDSize {
		actual = actual[:recordedIDSize]
	}
	padding, ok := strings.CutPrefix(recorded, actual)
	return ok && actual != "" && strings.Trim(padding, "\x00") == ""
}

// byBuildID returns the place of an id in a .build-id tree under dir.
func byBuildID(dir, id string) string {
	digits := hex.EncodeToString([]byte(id))
	return filepath.Join(dir, ".build-id", digits[:2], digits[2:])
}

// cached returns the paths at which perf's cache may keep one of an id's files.
func (s *Store) cached(id, name string) []string {
	if id == "" {
		return nil
	}
	entry := byBuildID(s.options.Cache, id)
	return []string{filepath.Join(entry, name), entry} // once, the entry was the file itself
}

// debugByID returns the paths at which the debug file of an id may lie.
func (s *Store) debugByID(id string) []string {
	if id == "" {
		return nil
	}
	const dir = "/usr/lib/debug"
	paths := []string{byBuildID(s.rooted(dir), id) + ".debug", s.cached(id, "debug")[0]}
	if s.options.SymFS != "" {
		paths = append(paths, byBuildID(dir, id)+".debug")
	}
	return paths
}

type mismatchError struct{ path, id string }

func (e *mismatchError) Error() string {
	if e.id == "" {
		return e.path + " is another build, with no build id"
	}
	return fmt.Sprintf("%s is another build, with build id %x", e.path, e.id)
}
