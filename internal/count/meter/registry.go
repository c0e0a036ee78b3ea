//go:build linux

package meter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
)

const (
	// ownName marks a registry that was created here, and so may be removed.
	ownName = "sideband_attrs"
	// perf takes only a map whose key is the size of the attr that it was built with.
	// This is the size in perf 6.3 to 6.18.
	commonKeySize = 136
	// perf does not check the number of entries, and its own 16 are few.
	ownEntries = 256

	minKeySize = 64
	maxKeySize = 4096
	entrySize  = 8
)

// entry is a value of the registry. Ids keep nothing alive.
type entry struct {
	Link  link.ID
	Steps ebpf.MapID
}

// registry is perf's pinned map from attr to leader, locked.
type registry struct {
	path  string
	table *ebpf.Map
}

// lockRegistry opens the map at path and takes the lock that perf takes.
func lockRegistry(path string, create bool, timeout time.Duration) (*registry, error) {
	for {
		table, err := openTable(path, create)
		if err != nil {
			return nil, err
		}
		r := &registry{path, table}
		if err = r.lock(timeout); err == nil && r.stillPinned() {
			return r, nil
		}
		r.unlock()
		if err != nil {
			return nil, err
		}
	}
}

// lock waits for as long as the lock changes hands, but not for a holder that is stuck or stopped.
func (r *registry) lock(timeout time.Duration) error {
	var holder string
	var deadline time.Time
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if err := unix.Flock(r.table.FD(), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return Explain("lock "+r.path, err)
		}
		if time.Now().After(deadline) {
			now := r.holder()
			if now == holder {
				return fmt.Errorf("%s has kept %s locked for %v", holder, r.path, timeout)
			}
			holder = now
			deadline = time.Now().Add(timeout)
		}
		time.Sleep(pause)
	}
}

func (r *registry) holder() string {
	var stat unix.Stat_t
	locks, err := os.ReadFile("/proc/locks")
	if err == nil && unix.Fstat(r.table.FD(), &stat) == nil {
		file := fmt.Sprintf("%02x:%02x:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev), stat.Ino)
		for line := range strings.Lines(string(locks)) {
			if fields := strings.Fields(line); len(fields) > 5 && fields[1] == "FLOCK" && fields[5] == file {
				return "process " + fields[4]
			}
		}
	}
	return "another process"
}

func (r *registry) unlock() {
	// A child that is being forked has a copy of the descriptor, so closing is not enough.
	_ = unix.Flock(r.table.FD(), unix.LOCK_UN)
	_ = r.table.Close()
}

// stillPinned is false if the last user removed the map before the lock was taken.
func (r *registry) stillPinned() bool {
	pinned, err := ebpf.LoadPinnedMap(r.path, nil)
	if err != nil {
		return false
	}
	defer pinned.Close()
	id, err := mapID(pinned)
	own, ownErr := mapID(r.table)
	return err == nil && ownErr == nil && id == own
}

func mapID(m *ebpf.Map) (ebpf.MapID, error) {
	info, err := m.Info()
	if err != nil {
		return 0, err
	}
	id, _ := info.ID()
	return id, nil
}

// checkPath names the faults of a path that the kernel would report as a lack of permission.
func checkPath(path string) error {
	const usual = "/sys/fs/bpf"
	var folder unix.Statfs_t
	dir := filepath.Dir(path)
	if err := unix.Statfs(dir, &folder); err != nil {
		return Explain("open "+dir, err)
	}
	switch mounted := uint32(folder.Type) == unix.BPF_FS_MAGIC; {
	case !mounted && dir == usual:
		return fmt.Errorf("no BPF file system at %s: mount -t bpf bpf %[1]s", dir)
	case !mounted: // a mount there would hide the folder's files
		return fmt.Errorf("no BPF file system holds %s: name a file in %s", path, usual)
	case strings.Contains(filepath.Base(path), "."):
		return fmt.Errorf("%s has a dot in its name, which a BPF file system does not allow", path)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: name a file in it", path)
	}
	return nil
}

func openTable(path string, create bool) (*ebpf.Map, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	table, err := ebpf.LoadPinnedMap(path, nil)
	if create && errors.Is(err, fs.ErrNotExist) {
		if table, err = createTable(path); errors.Is(err, fs.ErrExist) {
			table, err = ebpf.LoadPinnedMap(path, nil)
		}
	}
	if err != nil {
		return nil, Explain("open "+path, err)
	}
	size := table.KeySize()
	if table.Type() != ebpf.Hash || table.ValueSize() != entrySize || size < minKeySize || size > maxKeySize {
		_ = table.Close()
		return nil, fmt.Errorf("%s is not a map of perf attrs", path)
	}
	return table, nil
}

func createTable(path string) (*ebpf.Map, error) {
	// Distributions ship a perf that is as new as their kernel, or newer.
	keySize := uint32(max(commonKeySize, sys.AttrSize()))
	table, err := ebpf.NewMap(&ebpf.MapSpec{
		Name:       ownName,
		Type:       ebpf.Hash,
		KeySize:    keySize,
		ValueSize:  entrySize,
		MaxEntries: ownEntries,
	})
	if err != nil {
		return nil, err
	}
	if err := table.Pin(path); err != nil {
		_ = table.Close()
		return nil, err
	}
	return table, nil
}

// removeDead deletes the entries whose leader is gone, which perf never does, and returns the others.
func (r *registry) removeDead() (map[string]entry, error) {
	var key []byte
	var value entry
	entries := map[string]entry{}
	cursor := r.table.Iterate()
	for cursor.Next(&key, &value) {
		entries[string(key)] = value
	}
	if err := cursor.Err(); err != nil {
		return nil, Explain("read "+r.path, err)
	}
	for key, value := range entries {
		leader, err := link.NewFromID(value.Link)
		if err == nil {
			_ = leader.Close()
			continue
		}
		// EAGAIN is a link that is being set up, which no finished entry can name.
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EAGAIN) {
			return nil, Explain("open a shared counter", err)
		}
		if err := r.table.Delete([]byte(key)); err != nil {
			return nil, Explain("change "+r.path, err)
		}
		delete(entries, key)
	}
	return entries, nil
}

// tidy removes the dead entries, and an empty registry of our own: a perf with another key
// size is then free to create its own.
func (r *registry) tidy() error {
	live, err := r.removeDead()
	if err != nil || len(live) > 0 {
		return err
	}
	info, err := r.table.Info()
	if err != nil || info.Name != ownName {
		return err
	}
	return os.Remove(r.path)
}
