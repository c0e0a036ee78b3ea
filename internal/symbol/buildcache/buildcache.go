// Package buildcache keeps binaries by their build ids, in the layout of perf's ~/.debug.
//
// A binary's files lie in the folder PATH/ID, and .build-id has a link to that folder.
package buildcache

import (
	"archive/tar"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// MinID is the fewest bytes of an id in a cache. The link of a shorter one would lie a level higher, and lead out.
const MinID = 2

var errShortID = errors.New("its build id is too short")

// Entry is one build of a binary.
type Entry struct {
	ID    string // raw bytes
	Path  string // where the binary was, or such as [vdso]
	Files []object.CacheFile
}

// modeOf keeps every copy private: the kernel's addresses are, and the original of a binary may be.
func modeOf(file object.CacheFile) os.FileMode {
	if file.Name == "elf" {
		return 0o700
	}
	return 0o600
}

// folder returns where the files lie in a cache. No path from a recording can lead out of that.
func (e Entry) folder() string {
	return filepath.Join(filepath.Clean("/" + e.Path)[1:], hex.EncodeToString([]byte(e.ID)))
}

func (e Entry) link() (path, target string) {
	return elffile.ByBuildID("", e.ID), "../../" + e.folder()
}

// Cache is the folder of a cache, which need not exist.
type Cache string

// Add copies an entry's files into the cache. With replace, it overwrites those that are there.
func (c Cache) Add(e Entry, replace bool) error {
	if len(e.ID) < MinID {
		return errShortID
	}
	folder := filepath.Join(string(c), e.folder())
	link, target := e.link()
	link = filepath.Join(string(c), link)
	if err := errors.Join(os.MkdirAll(folder, 0o755), os.MkdirAll(filepath.Dir(link), 0o755)); err != nil {
		return err
	}
	for _, file := range e.Files {
		path := filepath.Join(folder, file.Name)
		if _, err := os.Lstat(path); err == nil && !replace {
			continue
		}
		if err := copyFile(path, file); err != nil {
			return err
		}
	}
	if _, err := os.Stat(link); err == nil && !replace { // It may lead to the same build at another path.
		return nil
	}
	_ = os.Remove(link) // If it stays, Symlink says so.
	return os.Symlink(target, link)
}

// copyFile never leaves a part of the contents under the name.
func copyFile(path string, file object.CacheFile) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".sideband-*")
	if err != nil {
		return err
	}
	_, err = io.Copy(f, io.NewSectionReader(file.Contents, 0, file.Contents.Size()))
	if err = errors.Join(err, f.Chmod(modeOf(file)), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// List returns the entries, without their files, in the order of their ids.
func (c Cache) List() ([]Entry, error) {
	root := filepath.Join(string(c), ".build-id")
	firsts, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []Entry
	for _, first := range firsts {
		rests, _ := os.ReadDir(filepath.Join(root, first.Name())) // What is not a folder holds no entry.
		for _, rest := range rests {
			id, _ := hex.DecodeString(first.Name() + rest.Name())
			if e, ok := c.Find(string(id)); ok {
				entries = append(entries, e)
			}
		}
	}
	return entries, err
}

// Find returns the entry of a build id, without its files.
func (c Cache) Find(id string) (Entry, bool) {
	if len(id) < MinID {
		return Entry{}, false
	}
	link := elffile.ByBuildID(string(c), id)
	target, _ := os.Readlink(link)
	e := Entry{ID: id, Path: filepath.Dir(strings.TrimPrefix(target, "../.."))}
	if strings.HasPrefix(e.Path, "/[") {
		e.Path = e.Path[1:]
	}
	_, want := e.link()
	_, err := os.Stat(link)
	return e, err == nil && filepath.Clean(target) == want
}

// Remove takes an entry that Find or List has returned out of the cache.
func (c Cache) Remove(e Entry) error {
	return errors.Join(os.Remove(elffile.ByBuildID(string(c), e.ID)), os.RemoveAll(filepath.Join(string(c), e.folder())))
}

// WriteTar writes entries as an archive that gives a cache when it is unpacked.
func WriteTar(dst io.Writer, entries []Entry) error {
	w := tar.NewWriter(dst)
	now := time.Now().Truncate(time.Second)
	for _, e := range entries {
		link, target := e.link()
		header := tar.Header{Typeflag: tar.TypeSymlink, Name: link, Linkname: target, Mode: 0o777, ModTime: now}
		if err := w.WriteHeader(&header); err != nil {
			return err
		}
		for _, file := range e.Files {
			size := file.Contents.Size()
			header := tar.Header{Name: filepath.Join(e.folder(), file.Name), Size: size, Mode: int64(modeOf(file)), ModTime: now}
			if err := w.WriteHeader(&header); err != nil {
				return err
			}
			if _, err := io.Copy(w, io.NewSectionReader(file.Contents, 0, size)); err != nil {
				return err
			}
		}
	}
	return w.Close()
}
