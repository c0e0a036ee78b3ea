package mapped

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A folder has a test's files, and the pool that opens them.
type folder struct {
	*testing.T
	dir  string
	pool *pool
}

func newFolder(t *testing.T, descriptors int) *folder {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return &folder{t, dir, &pool{limits: limits{descriptors: descriptors, excerpts: 1 << 30, pinned: 1 << 30}}}
}

func (f *folder) write(name, content string) string {
	f.Helper()
	path := filepath.Join(f.dir, name)
	must(f.T, os.MkdirAll(filepath.Dir(path), 0o700))
	must(f.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (f *folder) open(path string) *File {
	f.Helper()
	file, err := f.pool.openFile(func() (*os.File, error) { return OpenRegular(path) })
	must(f.T, err)
	f.Cleanup(func() { _ = file.Close() })
	return file
}

// descriptors asks the kernel how many this process has in the folder.
func (f *folder) descriptors() (n int) {
	entries, err := os.ReadDir("/proc/self/fd")
	must(f.T, err)
	for _, entry := range entries {
		if path, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.HasPrefix(path, f.dir+"/") {
			n++
		}
	}
	return n
}

func (f *folder) wantDescriptors(when string, want int) {
	f.Helper()
	if got := f.descriptors(); got != want {
		f.Errorf("%s: %d descriptors, want %d", when, got, want)
	}
}

func (f *folder) tidyNow() {
	f.pool.lastTidy = time.Time{}
	f.pool.tidy()
}

func contents(file *File) (string, error) {
	data, err := io.ReadAll(io.NewSectionReader(file, 0, file.Info().Size()))
	return string(data), err
}

func wantContents(t *testing.T, file *File, want string) {
	t.Helper()
	if got, err := contents(file); got != want || err != nil {
		t.Errorf("%s has %.40q, %v; want %.40q", file.Name(), got, err, want)
	}
}

func TestManyFilesShareFewDescriptors(t *testing.T) {
	const limit = 4
	f := newFolder(t, limit)
	var files []*File
	for i := range 200 {
		files = append(files, f.open(f.write(fmt.Sprint(i), fmt.Sprint("file ", i))))
	}
	f.wantDescriptors("after opening", limit)
	var readers sync.WaitGroup
	for reader := range 8 {
		readers.Go(func() {
			for step := range files {
				i := (step + reader*reader) % len(files)
				wantContents(t, files[i], fmt.Sprint("file ", i))
			}
		})
	}
	readers.Wait()
	if n := f.descriptors(); n > limit {
		t.Errorf("reading left %d descriptors", n)
	}
	for _, file := range files {
		must(t, file.Close())
	}
	f.wantDescriptors("after closing", 0)
	if _, err := contents(files[0]); !errors.Is(err, os.ErrClosed) {
		t.Errorf("reading a closed file: %v", err)
	}
}

func TestAFileThatChangedMeanwhileIsNotRead(t *testing.T) {
	f := newFolder(t, 1)
	rebuilt := f.open(f.write("rebuilt", "old"))
	removed := f.open(f.write("removed", "old"))
	f.open(f.write("other", "other"))
	f.write("rebuilt", "a new build")
	must(t, os.Remove(removed.Name()))
	for file, want := range map[*File]string{rebuilt: "has changed", removed: "cannot be opened again"} {
		if got, err := contents(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %q, %v; want an error with %q", file.Name(), got, err, want)
		}
	}
}

func TestSheddingFreesDescriptors(t *testing.T) {
	f := newFolder(t, 100)
	first := f.open(f.write("first", "first"))
	f.open(f.write("second", "second"))
	for want := 1; want >= 0; want-- {
		if !f.pool.shed() {
			t.Error("nothing was freed")
		}
		f.wantDescriptors("after shedding", want)
	}
	if f.pool.shed() {
		t.Error("an empty pool freed something")
	}
	wantContents(t, first, "first")
}

func TestDeletedFilesArePinnedWithinALimit(t *testing.T) {
	const size = 1 << 20
	f := newFolder(t, 100)
	f.pool.limits.pinned = 5 * size / 2
	content := strings.Repeat("x", size)
	var last *File
	for i := range 6 {
		last = f.open(f.write(fmt.Sprint(i), content))
		must(t, os.Remove(last.Name()))
	}
	if taken, _ := deletedSize(last.descriptor); taken < size {
		t.Skip("this filesystem compresses files, or does not count their blocks")
	}
	f.tidyNow()
	f.wantDescriptors("past the limit", 2)
	wantContents(t, last, content)
}

func TestExcerptHasCodeAndTablesButNoData(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	data, err := os.ReadFile(self)
	must(t, err)
	excerpt, err := readSpans(bytes.NewReader(data), neededSpans(bytes.NewReader(data), int64(len(data))))
	must(t, err)
	binary, err := elf.NewFile(excerpt)
	must(t, err)
	for name, kept := range map[string]bool{".text": true, ".gopclntab": true, ".rodata": false, ".noptrdata": false} {
		section := binary.Section(name)
		got, err := section.Data()
		if same := err == nil && bytes.Equal(got, data[section.Offset:][:section.Size]); same != kept {
			t.Errorf("%s is kept: %v, want %v", name, same, kept)
		}
	}
}
