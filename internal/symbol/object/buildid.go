package object

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// ErrNoBuildID says that a file was linked without a build id.
var ErrNoBuildID = errors.New("no build id")

// BuildID returns the GNU build id of an ELF file.
func BuildID(path string) ([]byte, error) {
	m, err := elffile.Open(path, "")
	if err != nil {
		return nil, err
	}
	if err := m.Close(); err != nil {
		return nil, err
	}
	return foundID(path, m.ID)
}

// BuildIDOf is [BuildID] for a file that is open.
func BuildIDOf(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	m, err := elffile.New(file.Name(), file, info.Size())
	if err != nil {
		return nil, err
	}
	return foundID(m.Path, m.ID)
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
	return foundID(m.Path, m.ID)
}

func notesBuildID(path string) ([]byte, error) {
	notes, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return foundID(path, elffile.NoteBuildID(notes, binary.NativeEndian, 4))
}

func foundID(path, id string) ([]byte, error) {
	if id == "" {
		return nil, fmt.Errorf("%s has %w", path, ErrNoBuildID)
	}
	return []byte(id), nil
}
