package buildcache

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/object"
)

func TestNoPathLeadsOutOfTheCache(t *testing.T) {
	dir := t.TempDir()
	cache := Cache(filepath.Join(dir, "cache"))
	files := []object.CacheFile{{Name: "elf", Contents: io.NewSectionReader(strings.NewReader("x"), 0, 1)}}
	for id, path := range map[string]string{"ab": "../../outside", "cd": "[vdso]"} {
		if err := cache.Add(Entry{ID: id, Path: path, Files: files}, false); err != nil {
			t.Fatal(err)
		}
	}
	// A link that someone else made must not make Remove delete what it leads to.
	if err := os.Symlink("../../..", filepath.Join(string(cache), ".build-id/61/63")); err != nil {
		t.Fatal(err)
	}
	entries, err := cache.List()
	if err != nil || len(entries) != 2 || entries[0].Path != "/outside" || entries[1].Path != "[vdso]" {
		t.Fatalf("got %+v, %v", entries, err)
	}
	if all, _ := os.ReadDir(dir); len(all) != 1 {
		t.Errorf("the cache's folder has %v beside it", all)
	}
}
