package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// Cache identifies a cache by its level, and by the first of the CPUs that share it.
type Cache struct{ Level, ID int }

// CacheOf returns a CPU's cache of a level, or with level 0 its last.
func CacheOf(sysfs fs.FS, cpu, level int) (Cache, error) {
	levels, _ := fs.Glob(sysfs, fmt.Sprintf("devices/system/cpu/cpu%d/cache/index*/level", cpu)) // the pattern is sound
	var found Cache
	for _, file := range levels {
		own, err := readID(sysfs, file)
		if err != nil {
			return Cache{}, err
		}
		if own <= found.Level || level != 0 && own != level {
			continue
		}
		list, err := fs.ReadFile(sysfs, path.Dir(file)+"/shared_cpu_list")
		if err != nil {
			return Cache{}, err
		}
		first, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(string(list)), "-", ","), ",")
		found.Level = own
		if found.ID, err = strconv.Atoi(first); err != nil {
			return Cache{}, fmt.Errorf("cannot read which CPUs share the cache of CPU %d: %w", cpu, err)
		}
	}
	if found.Level == 0 {
		return Cache{}, fmt.Errorf("sysfs describes no such cache of CPU %d", cpu)
	}
	return found, nil
}

// ClusterOf returns the number of a CPU's cluster. A machine without clusters has one, numbered 0.
func ClusterOf(sysfs fs.FS, cpu int) (int, error) {
	id, err := readID(sysfs, fmt.Sprintf("devices/system/cpu/cpu%d/topology/cluster_id", cpu))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return id, err
}
